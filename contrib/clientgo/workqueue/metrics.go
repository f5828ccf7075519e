package workqueue

import (
	"reflect"
	_ "unsafe" // for go:linkname

	clientqueue "k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
)

// The metrics' interfaces are client-go's.
type (
	// MetricsProvider makes the metrics of a named queue.
	MetricsProvider = clientqueue.MetricsProvider
	// GaugeMetric goes up and down by one.
	GaugeMetric = clientqueue.GaugeMetric
	// SettableGaugeMetric is set to a value.
	SettableGaugeMetric = clientqueue.SettableGaugeMetric
	// CounterMetric goes up by one.
	CounterMetric = clientqueue.CounterMetric
	// HistogramMetric takes observations.
	HistogramMetric = clientqueue.HistogramMetric
	// SummaryMetric takes observations.
	SummaryMetric = clientqueue.SummaryMetric
)

// SetProvider calls client-go's, which sets the provider for the later queues of both
// packages. Only the first call counts.
func SetProvider(metricsProvider MetricsProvider) { clientqueue.SetProvider(metricsProvider) }

// globalProvider is client-go's own variable. Most programs set it only by importing
// component-base or controller-runtime, and client-go has no function to read it, so
// their queues' metrics would otherwise vanish with the change of import. It is nil if
// a later client-go has renamed the variable.
//
//go:linkname globalProvider k8s.io/client-go/util/workqueue.globalMetricsProvider
var globalProvider MetricsProvider

// providerFor returns nil for a queue that has no metrics.
func providerFor(name string, configured MetricsProvider) MetricsProvider {
	switch {
	case name == "":
		return nil
	case configured != nil:
		return configured
	case globalProvider == nil:
		klog.ErrorS(nil, "The queue has no metrics, because client-go's global provider cannot be read; set the config's MetricsProvider", "queue", name)
		return nil
	case reflect.TypeOf(globalProvider).PkgPath() == reflect.TypeFor[MetricsProvider]().PkgPath():
		return nil // client-go's default, which discards everything
	}
	return globalProvider
}
