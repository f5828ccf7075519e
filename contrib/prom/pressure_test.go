package prom_test

import (
	"context"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/contrib/prom"
	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/admission"
	"github.com/podrig/podrig/eviction/capacity"
	"github.com/podrig/podrig/eviction/storagelimit"
)

type preempter struct{}

func (preempter) Evict(context.Context, eviction.Eviction) error { return nil }

func TestPreemptionSignalIsTheResourceThatRanShort(t *testing.T) {
	const gpu = "example.com/gpu"
	m, scrape := newMetrics(t, prom.Config{})
	all := eviction.Resources{eviction.CPU: 1, eviction.Memory: 1, gpu: 1}
	for _, requests := range []eviction.Resources{all, {eviction.Memory: 1, gpu: 1}, {gpu: 1}} {
		ledger, err := capacity.New(all, capacity.Config{Preempter: preempter{}, Hooks: m.Capacity()})
		require.NoError(t, err)
		require.NoError(t, ledger.Admit(t.Context(), eviction.Pod{ID: "web", Requests: all}))
		require.NoError(t, ledger.Admit(t.Context(), eviction.Pod{ID: "dns", Requests: requests, Priority: eviction.SystemNodeCritical}))
	}
	requireLines(t, scrape(),
		`preemptions_total{preemption_signal="cpu",result="success"} 1`,
		`preemptions_total{preemption_signal="memory",result="success"} 1`,
		`preemptions_total{preemption_signal="example.com/gpu",result="success"} 1`)
}

func TestStorageLimitsAndPressureShareTheCountOfEvictions(t *testing.T) {
	m, scrape := newMetrics(t, prom.Config{})
	m.Eviction().OnEviction(eviction.Eviction{Signal: eviction.MemoryAvailable}, time.Second, nil)
	m.StorageLimits().OnEviction(eviction.Eviction{Signal: storagelimit.SignalVolume}, time.Second, io.EOF)
	requireLines(t, scrape(),
		`evictions_total{eviction_signal="memory.available",result="success"} 1`,
		`evictions_total{eviction_signal="emptydirfs.limit",result="error"} 1`)
}

func TestAdmissionTellsFinalRefusalsFromOthers(t *testing.T) {
	m, scrape := newMetrics(t, prom.Config{})
	refuse := prom.Admission[string, int](m).OnRejection
	refuse("web", 1, eviction.RejectionError{Reason: admission.ReasonShutdown, Retry: true})
	refuse("trainer", 1, eviction.RejectionError{Reason: "OutOfexample.com/gpu"})
	requireLines(t, scrape(),
		`pod_worker_rejections_total{reason="NodeShutdown",retry="true"} 1`,
		`pod_worker_rejections_total{reason="OutOfExtendedResources",retry="false"} 1`)
}
