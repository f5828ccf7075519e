package prom_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/contrib/prom"
	"github.com/podrig/podrig/opexec/attach"
	"github.com/podrig/podrig/opexec/attach/attachtest"
	"github.com/podrig/podrig/opexec/reconcile"
)

func TestReconcilerSeries(t *testing.T) {
	m, scrape := newMetrics(t, prom.Config{})
	synctest.Test(t, func(t *testing.T) {
		driver, err := attachtest.NewDriver[struct{}](attachtest.Config{Latency: time.Second})
		require.NoError(t, err)
		attacher, err := attach.New(driver, attach.Config{Hooks: m.StorageOperations("kubernetes.io/csi:disk")})
		require.NoError(t, err)
		r, err := reconcile.New(attacher, reconcile.Config{Hooks: m.Reconcile()})
		require.NoError(t, err)
		m.WatchReconciler(r)
		go func() { _ = r.Run(t.Context()) }()

		for _, node := range []string{"n1", "n2"} {
			require.NoError(t, r.Want("pod", attach.Request[struct{}]{Volume: "v", Node: node, Mode: attach.ReadWriteOnce}))
			time.Sleep(10 * time.Second)
		}
		require.NoError(t, driver.SetFaults(attachtest.Faults{RefusalRate: 1}))
		r.Release("pod")
		time.Sleep(1100 * time.Millisecond)
	})
	requireLines(t, scrape(),
		`storage_operation_duration_seconds_sum{migrated="false",operation_name="volume_attach",status="success",volume_plugin="kubernetes.io/csi:disk"} 2`,
		`storage_operation_duration_seconds_count{migrated="false",operation_name="volume_detach",status="fail-unknown",volume_plugin="kubernetes.io/csi:disk"} 1`,
		`storage_operation_duration_seconds_count{migrated="false",operation_name="verify_volumes_are_attached",status="success",volume_plugin="kubernetes.io/csi:disk"} 1`,
		`attach_driver_call_duration_seconds_count{operation_name="attach",result="success"} 2`,
		`reconcile_attach_duration_seconds_sum 4`,
		`reconcile_detach_duration_seconds_sum{forced="false"} 1`,
		`reconcile_attachments{phase="detaching"} 1`,
		`reconcile_attachments{phase="attached"} 0`)
}
