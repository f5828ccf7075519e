package ctrlqueue

import (
	"reflect"
	"sync"
	"time"

	clientqueue "k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"

	"github.com/podrig/podrig/contrib/internal/queuemetrics"
	"github.com/podrig/podrig/workqueue"
)

// defaultProvider returns the provider behind controller-runtime's workqueue_* series.
// Its package is internal, but priorityqueue.New writes it into the options that it is given.
var defaultProvider = sync.OnceValue(func() clientqueue.MetricsProvider {
	var opts *priorityqueue.Opts[int]
	priorityqueue.New("", func(o *priorityqueue.Opts[int]) { opts = o }).ShutDown()
	if opts.MetricProvider == nil {
		klog.ErrorS(nil, "The controllers' queues have no metrics, because this controller-runtime does not reveal its provider")
	}
	return opts.MetricProvider
})

// withMetrics returns hooks that report to p, and then call the user's.
func withMetrics(user workqueue.Hooks, p clientqueue.MetricsProvider, name string) workqueue.Hooks {
	metrics := queuemetrics.Hooks(p, name)
	hooks := user
	hooks.OnAdd = both(metrics.OnAdd, user.OnAdd)
	hooks.OnRetry = both(p.NewRetriesMetric(name).Inc, user.OnRetry)
	hooks.OnGet = bothTimed(metrics.OnGet, user.OnGet)
	hooks.OnDone = bothTimed(metrics.OnDone, user.OnDone)
	depth := depthHook(p, name)
	hooks.OnDepth = func(priority, delta int) {
		depth(priority, delta)
		if user.OnDepth != nil {
			user.OnDepth(priority, delta)
		}
	}
	return hooks
}

func both(first, second func()) func() {
	if second == nil {
		return first
	}
	return func() {
		first()
		second()
	}
}

func bothTimed(first, second func(time.Duration)) func(time.Duration) {
	if second == nil {
		return first
	}
	return func(d time.Duration) {
		first(d)
		second(d)
	}
}

// priorityGauge is controller-runtime's DepthMetricWithPriority.
type priorityGauge interface {
	Inc(priority int)
	Dec(priority int)
}

// depthHook reports the depth by priority, if p can do that.
func depthHook(p clientqueue.MetricsProvider, name string) func(priority, delta int) {
	// The method returns a type of an internal package, so no interface of ours can match it.
	method := reflect.ValueOf(p).MethodByName("NewDepthMetricWithPriority")
	if !method.IsValid() || !makesPriorityGauge(method.Type()) {
		return queuemetrics.Depth(p.NewDepthMetric(name))
	}
	gauge := method.Call([]reflect.Value{reflect.ValueOf(name)})[0].Interface().(priorityGauge)
	return func(priority, delta int) {
		if delta > 0 {
			gauge.Inc(priority)
		} else {
			gauge.Dec(priority)
		}
	}
}

func makesPriorityGauge(method reflect.Type) bool {
	takesName := method.NumIn() == 1 && method.In(0) == reflect.TypeFor[string]()
	return takesName && method.NumOut() == 1 && method.Out(0).Implements(reflect.TypeFor[priorityGauge]())
}
