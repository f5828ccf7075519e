package backoff_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/internal/backoff"
)

func TestDelayDoublesUpToMax(t *testing.T) {
	p := backoff.Policy{Initial: time.Second, Max: time.Minute, NoJitter: true}
	for failures, want := range map[int]time.Duration{
		0: time.Second, 1: time.Second, 2: 2 * time.Second, 6: 32 * time.Second,
		7: time.Minute, 35: time.Minute, 64: time.Minute, 1 << 30: time.Minute,
	} {
		require.Equal(t, want, p.Delay(failures), "after %d failures", failures)
	}
}

func TestJitterOnlyShortens(t *testing.T) {
	p := backoff.Policy{Initial: time.Second, Max: time.Second}
	seen := map[time.Duration]bool{}
	for range 100 {
		d := p.Delay(3)
		require.LessOrEqual(t, d, time.Second)
		require.GreaterOrEqual(t, d, 900*time.Millisecond)
		seen[d] = true
	}
	require.Greater(t, len(seen), 1)
}
