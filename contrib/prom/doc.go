// Package prom turns the Hooks of podrig's packages into Prometheus metrics.
//
// Register one [Metrics], and put what its methods return in each Config. Only the
// packages that you ask hooks for are exported.
//
//	metrics, err := prom.New(prom.Config{})
//	registry.MustRegister(metrics)
//	pods, err := pleg.New(runtime, pleg.Config{Hooks: metrics.PLEG()})
//	metrics.WatchCalls("pleg", pods)
//
// Most methods are named for their package, as [Metrics.Podcache], [Metrics.Opexec] and
// [Metrics.StartupMonitor] are. [Metrics.DamagedState] is for the stores of the last.
// Those named Watch... read a value at each scrape, for its gauges: [Metrics.WatchCalls],
// [Metrics.WatchQueue], [Metrics.WatchOutbox] and [Metrics.WatchReconciler].
//
// # Names
//
// Where client-go or the kubelet has a metric, its name and main label are kept,
// so a [Config.Prefix] of "kubelet" gives kubelet_pleg_relist_duration_seconds.
// Counters end in _total, which the kubelet's evictions and preemptions do not.
// Each method lists its metrics.
//
// Metrics is an unchecked collector, so it can join controller-runtime's registry.
// Its workqueue series are then served beside those of the controllers and of named
// client-go queues, under the same names. In component-base's registry, whose help for
// those names is different, set a prefix.
//
// # Labels
//
// No label holds a pod, a key, a volume, a node or an error's text. A label that
// takes your own text, such as a queue's or an operation's name, has at most
// [Config.MaxLabelValues] values; later ones are counted as "other". A result
// label is success, error, timeout or canceled.
package prom
