//go:build linux

package main

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestMedianSaysWhenItIsOnlyABound(t *testing.T) {
	ms := func(value float64) sample { return sample{value: value, unit: "ms"} }
	capped := sample{value: 100, unit: "ms", capped: true}
	for want, samples := range map[string][]sample{
		"-":                nil,
		"2.0 ms (3)":       {capped, ms(1), ms(2)},
		"2.5 ms (4)":       {ms(9), ms(1), ms(3), ms(2)},
		"over 51.0 ms (2)": {capped, ms(2)},
	} {
		require.Equal(t, want, median(samples))
	}
}
