package prom_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/contrib/prom"
	"github.com/podrig/podrig/drain"
	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/opexec"
	"github.com/podrig/podrig/opexec/attach"
	"github.com/podrig/podrig/opexec/reconcile"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/probe"
	"github.com/podrig/podrig/startupmonitor"
	"github.com/podrig/podrig/workqueue"
	"github.com/podrig/podrig/workqueue/lifecycle"
)

func newMetrics(t *testing.T, cfg prom.Config, others ...prometheus.Collector) (m *prom.Metrics, scrape func() string) {
	m, err := prom.New(cfg)
	require.NoError(t, err)
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(append(others, m)...)
	return m, func() string {
		response := httptest.NewRecorder()
		promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/", nil))
		require.Equal(t, http.StatusOK, response.Code, response.Body)
		return response.Body.String()
	}
}

func requireLines(t *testing.T, text string, lines ...string) {
	t.Helper()
	for _, line := range lines {
		require.Contains(t, text, "\n"+line+"\n")
	}
}

func TestQueueMetricsFollowARealQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// controller-runtime registers this, and leaves it empty for a queue that is not its own.
		theirs := prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: "workqueue_depth", Help: "Theirs."}, []string{"name", "controller"})
		m, scrape := newMetrics(t, prom.Config{}, theirs)
		q, err := workqueue.New(workqueue.Config[string]{Hooks: m.Workqueue("pods")})
		require.NoError(t, err)
		m.WatchQueue("pods", q)
		for _, key := range []string{"a", "b", "b", "c", "d"} {
			q.Add(key)
		}
		q.Remove("d")
		time.Sleep(2 * time.Second)
		key, _ := q.Get()
		q.Add(key)
		time.Sleep(3 * time.Second)
		requireLines(t, scrape(),
			`workqueue_depth{name="pods"} 3`, `workqueue_adds_total{name="pods"} 5`,
			`workqueue_queue_duration_seconds_sum{name="pods"} 2`, `workqueue_longest_running_processor_seconds{name="pods"} 3`)
		q.Done(key)
		requireLines(t, scrape(), `workqueue_depth{name="pods"} 3`, `workqueue_work_duration_seconds_sum{name="pods"} 3`)
	})
}

func TestLabelValuesAreBounded(t *testing.T) {
	m, scrape := newMetrics(t, prom.Config{MaxLabelValues: 2})
	e, err := opexec.New(opexec.Config{Hooks: m.Opexec()})
	require.NoError(t, err)
	for i := range 50 {
		_, err := e.TryLock(opexec.Key{Volume: fmt.Sprint(i)}, fmt.Sprint("op\xff", i))
		require.NoError(t, err)
	}
	text := scrape()
	require.Equal(t, 3, strings.Count(text, "\nopexec_operations_in_progress{"))
	requireLines(t, text, `opexec_operations_in_progress{operation_name="other"} 48`)
}

// oneOfEach is an outbox with one key, and a reconciler with one attachment.
type oneOfEach struct{}

func (oneOfEach) OldestCall() time.Duration { return time.Second }
func (oneOfEach) Len() int                  { return 1 }

func (oneOfEach) Counts() map[reconcile.Phase]int {
	return map[reconcile.Phase]int{reconcile.PhaseAttached: 1}
}

func fireEveryHook(t *testing.T, m *prom.Metrics) {
	cache, generator, workers := m.Podcache("c"), m.PLEG(), m.Lifecycle()
	cache.OnRefresh(time.Second, 1, nil)
	cache.OnLoad(time.Second, context.DeadlineExceeded)
	generator.OnRelist(time.Second, 1, nil)
	generator.OnInspect(time.Second, io.EOF)
	generator.OnEvent(pleg.Event{Type: pleg.ContainerDied})
	generator.OnOverflow(pleg.Resync)
	generator.OnStream(true)
	m.RuntimeOperations()("version", time.Second, io.EOF)
	m.Probes().OnCheck(probe.Startup, time.Second, nil)
	q, err := workqueue.New(workqueue.Config[int]{Hooks: m.Workqueue("q")})
	require.NoError(t, err)
	m.WatchQueue("q", q)
	m.Outbox("status").OnSend(time.Second, nil)
	m.WatchOutbox("status", oneOfEach{})
	m.WatchCalls("status", oneOfEach{})
	workers.OnStart(lifecycle.PhaseSyncing)
	workers.OnFinish(lifecycle.PhaseSyncing, time.Second, lifecycle.ErrSuperseded)

	ops, attacher := m.Opexec(), m.StorageOperations("disk")
	ops.OnStart("attach", 0)
	ops.OnFinish("attach", time.Second, nil)
	ops.OnRefuse("attach", opexec.ErrBackoff)
	attacher.OnCall("attach", time.Second, nil)
	attacher.OnConflict(attach.ReadWriteOnce)
	attacher.OnMismatch("missing")
	attacher.OnForceDetach()
	m.Reconcile().OnDetach(time.Second, false)
	m.WatchReconciler(oneOfEach{})

	pressure, ledger := m.Eviction(), m.Capacity()
	seen := eviction.Observation{Signals: map[eviction.Signal]eviction.Reading{eviction.MemoryAvailable: {Available: 7}}}
	pressure.OnSample(eviction.Memory, seen, time.Second, nil)
	pressure.OnCondition(eviction.MemoryPressure, true)
	pressure.OnDecision(eviction.Decision{Outcome: eviction.OutcomeEvict})
	pressure.OnEviction(eviction.Eviction{Signal: eviction.MemoryAvailable}, time.Second, nil)
	pressure.OnAdmit(eviction.Pod{}, &eviction.RejectionError{Reason: eviction.ReasonEvicted})
	ledger.OnAdmit(eviction.Pod{}, nil)
	ledger.OnAdmit(eviction.Pod{}, &eviction.RejectionError{Reason: "OutOfexample.com/gpu"})
	ledger.OnEviction(eviction.Eviction{}, time.Second, nil)
	prom.Admission[string, int](m).OnRejection("pod", 1, eviction.RejectionError{Reason: eviction.ReasonEvicted})

	m.DamagedState("etcd")("state.json", io.EOF)
	drainer, monitor := m.Drain(), m.StartupMonitor("etcd")
	drainer.OnStateChange("", drain.StateServing)
	drainer.OnFinish(drain.CallDrain, time.Second, nil)
	drainer.OnHealthCheck(time.Second, nil)
	monitor.OnCheck(startupmonitor.Snapshot{Deadline: time.Minute}, time.Second, nil)
	monitor.OnStateError(io.EOF)
	monitor.OnFinish(startupmonitor.Result{Outcome: startupmonitor.OutcomeFellBack})
}

func TestEveryMetricPassesPromlintAndIsDocumented(t *testing.T) {
	m, scrape := newMetrics(t, prom.Config{Prefix: "kubelet"})
	fireEveryHook(t, m)
	text := scrape()
	problems, err := promlint.New(strings.NewReader(text)).Lint()
	require.NoError(t, err)
	require.Empty(t, problems)
	requireLines(t, text,
		`kubelet_pleg_relist_duration_seconds_count 1`,
		`kubelet_pleg_errors_total{operation="inspect"} 1`,
		`kubelet_podcache_load_duration_seconds_count{name="c",result="timeout"} 1`,
		`kubelet_pod_worker_duration_seconds_count{operation_type="syncing",result="canceled"} 1`,
		`kubelet_opexec_refusals_total{operation_name="attach",reason="backoff"} 1`,
		`kubelet_evictions_total{eviction_signal="memory.available",result="success"} 1`,
		`kubelet_eviction_condition{condition="DiskPressure"} 0`,
		`kubelet_admission_rejections_total{reason="OutOfExtendedResources"} 1`,
		`kubelet_startupmonitor_damaged_states_total{target="etcd"} 1`,
		`kubelet_startupmonitor_deadline_seconds{target="etcd"} 60`)

	files, err := filepath.Glob("*.go")
	require.NoError(t, err)
	var documented []string
	for _, file := range files {
		if file == "doc.go" { // its indented lines are code, and name no metric
			continue
		}
		source, err := os.ReadFile(file)
		require.NoError(t, err)
		documented = append(documented, firstGroups(`(?m)^//\t(\w+)`, string(source))...)
	}
	exported := firstGroups(`# TYPE kubelet_(\w+)`, text)
	require.Subset(t, documented, exported)
	require.Subset(t, exported, documented)
}

func firstGroups(pattern, text string) (groups []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		groups = append(groups, match[1])
	}
	return groups
}

func TestBadConfigIsNamed(t *testing.T) {
	_, err := prom.New(prom.Config{Prefix: "my-agent"})
	require.ErrorContains(t, err, "Config.Prefix")
	_, err = prom.New(prom.Config{MaxLabelValues: -1})
	require.ErrorContains(t, err, "Config.MaxLabelValues")
}
