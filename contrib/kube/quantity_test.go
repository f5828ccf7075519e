package kube_test

import (
	"math"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/podrig/podrig/eviction"
)

// FuzzParseQuantity holds eviction's parser to apimachinery's. Ours differs on
// purpose in two ways: it wants a digit, where theirs reads "Mi" and "." as zero, and
// it refuses what does not fit an int64, where theirs caps or wraps.
func FuzzParseQuantity(f *testing.F) {
	for _, seed := range strings.Fields(`0 1 -1 +1 100Mi 1.5Gi .5Ki 5.Ki 100m -100m 1n 1u 1k 1K 1ki 1E 1Ei 1e3 1E-3 1e+3 1e 1e3Mi 1.1e-20
		007 0x10 1_000 100MB 1..5 Mi . - e3 -.e3 7.99Ei 8Ei -8Ei -9Ei 9223372036854775807 9223372036854775808
		-9223372036854775808 9223372036854775806.5 0.000000000001Ki 1e18 1e19 0e999 １`) {
		f.Add(seed)
	}
	f.Add("")
	f.Add(" 1")
	f.Add("1\n")
	longExponent := regexp.MustCompile(`[eE][+-]?\d{4}`)
	hasDigit := regexp.MustCompile(`^[+-]?\.?\d`)
	f.Fuzz(func(t *testing.T, s string) {
		got, err := eviction.ParseQuantity(s)
		if len(s) > 256 || longExponent.MatchString(s) {
			return // apimachinery may never finish
		}
		q, theirErr := resource.ParseQuantity(s)
		if theirErr != nil || !hasDigit.MatchString(s) {
			require.Error(t, err, "%q gave %d", s, got)
			return
		}
		capped := q.Format == resource.BinarySI && (q.CmpInt64(math.MaxInt64) == 0 || q.CmpInt64(-math.MaxInt64) == 0)
		q.RoundUp(0)
		switch {
		case q.CmpInt64(math.MaxInt64) > 0 || q.CmpInt64(math.MinInt64) < 0:
			require.ErrorContains(t, err, "out of range", "%q", s)
		case capped:
			require.True(t, err != nil || got == math.MaxInt64 || got <= -math.MaxInt64, "%q gave %d", s, got)
		default:
			require.NoError(t, err, "%q", s)
			require.Zero(t, q.CmpInt64(got), "%q gave %d, want %s", s, got, q.AsDec())
		}
	})
}
