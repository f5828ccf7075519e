package eviction_test

import (
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/eviction"
)

func TestParseQuantity(t *testing.T) {
	for text, want := range map[string]int64{
		"0": 0, "007": 7, "+5": 5, "-1Ki": -1024, "100Mi": 100 * Mi, "1.5Gi": 1536 * Mi, ".5Ki": 512, "5.": 5, "7Ei": 7 << 60,
		"1k": 1e3, "1M": 1e6, "1G": 1e9, "1T": 1e12, "1P": 1e15, "1E": 1e18, "1e3": 1e3, "1E+3": 1e3, "15e-1": 2,
		"100m": 1, "1001m": 2, "-100m": -1, "2000000u": 2, "1n": 1, "9223372036854775807": math.MaxInt64,
	} {
		got, err := eviction.ParseQuantity(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
	for _, text := range []string{
		"", "Mi", ".", "100MB", "100mi", "1K", "1 Gi", "1Gi\n", "1e", "1e1.5", "1.2.3", "0x10", "1_000", "8Ei", "1e19",
		"1e99999999999999999999", "1e-1001", strings.Repeat("0", 257),
	} {
		_, err := eviction.ParseQuantity(text)
		assert.ErrorContains(t, err, "want ", text)
	}
}

func TestAmountOf(t *testing.T) {
	assert.Equal(t, Gi, eviction.Amount{Percent: 10}.Of(10*Gi))
	assert.Equal(t, int64(23), eviction.Amount{Percent: 2.3}.Of(1000))
	assert.Equal(t, int64(math.MaxInt64), eviction.Amount{Percent: 100}.Of(math.MaxInt64))
	assert.Equal(t, Mi, eviction.Amount{Quantity: Mi}.Of(0))
}
