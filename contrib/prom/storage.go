package prom

import (
	"strconv"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/podrig/podrig/opexec/attach"
	"github.com/podrig/podrig/opexec/reconcile"
)

// storageOperations gives Kubernetes' names for an attacher's calls.
var storageOperations = map[string]string{"attach": "volume_attach", "detach": "volume_detach", "list": "verify_volumes_are_attached"}

// Storage returns the hooks of [Metrics.Attach], which then also report the
// histogram of Kubernetes' volume operations, with its labels and buckets. There,
// a CSI driver's plugin is "kubernetes.io/csi:" and its name. The operation is
// volume_attach, volume_detach or verify_volumes_are_attached, the status is
// success or fail-unknown, and migrated is false.
//
//	storage_operation_duration_seconds{volume_plugin, operation_name, status, migrated}
func (m *Metrics) Storage(plugin string) attach.Hooks {
	buckets := []float64{.1, .25, .5, 1, 2.5, 5, 10, 15, 25, 50, 120, 300, 600}
	operations := m.histogram("storage_operation_duration_seconds", "Time of one storage operation.", buckets,
		"volume_plugin", "operation_name", "status", "migrated")
	plugin = m.bounded("volume plugin", plugin)
	hooks := m.Attach()
	onCall := hooks.OnCall
	hooks.OnCall = func(name string, took time.Duration, err error) {
		onCall(name, took, err)
		status := "success"
		if err != nil {
			status = "fail-unknown"
		}
		operations.WithLabelValues(plugin, storageOperations[name], status, "false").Observe(took.Seconds())
	}
	return hooks
}

// Reconcile returns the hooks of a reconciler. The times run from the change of
// wants to the success, so they include waiting and retries.
//
//	reconcile_attach_duration_seconds
//	reconcile_detach_duration_seconds{forced}
func (m *Metrics) Reconcile() reconcile.Hooks {
	attaches := m.durations("reconcile_attach_duration_seconds", "Time from wanting an attachment to having it.").WithLabelValues()
	detaches := m.durations("reconcile_detach_duration_seconds", "Time from releasing an attachment to its end.", "forced")
	return reconcile.Hooks{
		OnAttach: func(took time.Duration) { attaches.Observe(took.Seconds()) },
		OnDetach: func(took time.Duration, forced bool) {
			detaches.WithLabelValues(strconv.FormatBool(forced)).Observe(took.Seconds())
		},
	}
}

// WatchAttachments calls counts, which is a reconciler's method Counts, at each
// scrape. A later call replaces it.
//
//	reconcile_attachments{phase}
func (m *Metrics) WatchAttachments(counts func() map[reconcile.Phase]int) {
	const name = "reconcile_attachments"
	family(m, name, func() *attachmentCounts {
		fullName := prometheus.BuildFQName(m.cfg.Prefix, "", name)
		return &attachmentCounts{desc: prometheus.NewDesc(fullName, "Attachments in each phase.", []string{"phase"}, nil)}
	}).counts.Store(&counts)
}

type attachmentCounts struct {
	desc   *prometheus.Desc
	counts atomic.Pointer[func() map[reconcile.Phase]int]
}

func (c *attachmentCounts) Describe(out chan<- *prometheus.Desc) { out <- c.desc }

func (c *attachmentCounts) Collect(out chan<- prometheus.Metric) {
	counts := c.counts.Load()
	if counts == nil {
		return
	}
	for phase, n := range (*counts)() {
		out <- prometheus.MustNewConstMetric(c.desc, prometheus.GaugeValue, float64(n), string(phase))
	}
}
