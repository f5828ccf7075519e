//go:build suite

// Package metrics stands in for controller-runtime's internal one, which its tests import.
package metrics

type DepthMetricWithPriority interface {
	Inc(priority int)
	Dec(priority int)
}

type MetricsProviderWithPriority interface {
	NewDepthMetricWithPriority(name string) DepthMetricWithPriority
}
