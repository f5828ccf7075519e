package prom

import (
	"strconv"
	"time"

	"github.com/podrig/podrig/opexec/attach"
	"github.com/podrig/podrig/opexec/reconcile"
)

// storageOperations gives Kubernetes' names for an attacher's calls.
var storageOperations = map[string]string{"attach": "volume_attach", "detach": "volume_detach", "list": "verify_volumes_are_attached"}

// StorageOperations returns the hooks of [Metrics.Attach], which then also report the
// histogram of Kubernetes' volume operations, with its labels and buckets. There,
// a CSI driver's plugin is "kubernetes.io/csi:" and its name. The operation is
// volume_attach, volume_detach or verify_volumes_are_attached, the status is
// success or fail-unknown, and migrated is false.
//
//	storage_operation_duration_seconds{volume_plugin, operation_name, status, migrated}
func (m *Metrics) StorageOperations(plugin string) attach.Hooks {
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
// wants to the success, so they include waiting and retries. See also
// [Metrics.WatchReconciler].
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

// Reconciler is what [Metrics.WatchReconciler] needs of a reconcile.Reconciler.
type Reconciler interface {
	Counts() map[reconcile.Phase]int
}

// WatchReconciler reads r at each scrape. It replaces an earlier reconciler.
//
//	reconcile_attachments{phase}
func (m *Metrics) WatchReconciler(r Reconciler) {
	attachments := m.gauge("reconcile_attachments", "Attachments in each phase.", "phase")
	m.watch("reconciler", "", func() {
		for phase, n := range r.Counts() {
			attachments.WithLabelValues(string(phase)).Set(float64(n))
		}
	})
}
