package quantity_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/internal/quantity"
)

// Package eviction tests the syntax, through ParseQuantity.
func TestParseReadsWhatFormatWrites(t *testing.T) {
	for n, text := range map[int64]string{0: "0", 1000: "1000", -2048: "-2Ki", 1536 << 20: "1536Mi", 7 << 60: "7Ei", math.MinInt64: "-8Ei"} {
		assert.Equal(t, text, quantity.Format(n))
		got, err := quantity.Parse(text)
		require.NoError(t, err)
		assert.Equal(t, n, got)
	}
}

func TestAddSaturates(t *testing.T) {
	assert.Equal(t, int64(5), quantity.Add(2, 3))
	assert.Equal(t, int64(3), quantity.Add(math.MinInt64, 3))
	assert.Equal(t, int64(math.MaxInt64), quantity.Add(math.MaxInt64-1, 2))
}
