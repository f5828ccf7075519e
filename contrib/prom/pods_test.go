package prom_test

import (
	"context"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/contrib/prom"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/plegtest"
)

func TestRelistIntervalFollowsARealGenerator(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, scrape := newMetrics(t, prom.Config{})
		polled := struct{ pleg.Runtime }{plegtest.NewRuntime(plegtest.Config{})}
		g, err := pleg.New(polled, pleg.Config{RelistPeriod: 2 * time.Second, Hooks: m.PLEG()})
		require.NoError(t, err)
		ctx, cancel := context.WithTimeout(t.Context(), 7*time.Second)
		defer cancel()
		require.NoError(t, g.Run(ctx))
		requireLines(t, scrape(), "pleg_relist_interval_seconds_count 3", "pleg_relist_interval_seconds_sum 6")
	})
}

func TestRuntimeOperations(t *testing.T) {
	m, scrape := newMetrics(t, prom.Config{})
	onCall := m.RuntimeOperations()
	onCall("stop_container", time.Second, nil)
	onCall("stop_container", 2*time.Second, io.EOF)
	requireLines(t, scrape(),
		`runtime_operations_total{operation_type="stop_container"} 2`,
		`runtime_operations_errors_total{operation_type="stop_container"} 1`,
		`runtime_operations_duration_seconds_sum{operation_type="stop_container"} 3`)
}
