package prom_test

import (
	"errors"
	"testing"
	"time"

	"github.com/podrig/podrig/contrib/prom"
	"github.com/podrig/podrig/pleg/probe"
)

func TestProbesHaveTheKubeletsLabels(t *testing.T) {
	m, scrape := newMetrics(t, prom.Config{})
	for _, err := range []error{nil, nil, errors.New("exit 1"), probe.ErrNotRun} {
		m.Probes().OnCheck(probe.Liveness, time.Second, err)
	}
	requireLines(t, scrape(),
		`prober_probe_total{probe_type="Liveness",result="successful"} 2`,
		`prober_probe_total{probe_type="Liveness",result="failed"} 1`,
		`prober_probe_total{probe_type="Liveness",result="unknown"} 1`,
		`prober_probe_duration_seconds_sum{probe_type="Liveness"} 4`)
}
