package prom_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/stretchr/testify/require"
	clientqueue "k8s.io/client-go/util/workqueue"
	_ "sigs.k8s.io/controller-runtime/pkg/controller" // registers its workqueue series
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/podrig/podrig/contrib/prom"
	"github.com/podrig/podrig/workqueue"
	"github.com/podrig/podrig/workqueue/outbox"
)

// registered joins the global registry once, since an unchecked collector cannot leave it.
var registered = sync.OnceValues(func() (*prom.Metrics, error) {
	m, err := prom.New(prom.Config{})
	if err != nil {
		return nil, err
	}
	return m, ctrlmetrics.Registry.Register(m)
})

func TestZeroConfigIsServedBesideANamedClientGoQueue(t *testing.T) {
	m, err := registered()
	require.NoError(t, err)
	ours, err := workqueue.New(workqueue.Config[string]{Hooks: m.Workqueue("pods")})
	require.NoError(t, err)
	m.WatchQueue("pods", ours)
	theirs := clientqueue.NewTypedDelayingQueueWithConfig(clientqueue.TypedDelayingQueueConfig[string]{Name: "pods"})
	defer theirs.ShutDown()

	response := httptest.NewRecorder()
	promhttp.HandlerFor(ctrlmetrics.Registry, promhttp.HandlerOpts{}).ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/", nil))
	require.Equal(t, http.StatusOK, response.Code, response.Body)
	requireLines(t, response.Body.String(), `workqueue_depth{name="pods"} 0`, `workqueue_depth{controller="pods",name="pods",priority=""} 0`)
	for _, name := range []string{
		"adds_total", "retries_total", "queue_duration_seconds_count", "work_duration_seconds_count",
		"unfinished_work_seconds", "longest_running_processor_seconds",
	} {
		requireLines(t, response.Body.String(), "workqueue_"+name+`{name="pods"} 0`, "workqueue_"+name+`{controller="pods",name="pods"} 0`)
	}
}

func TestOutboxSeriesFollowAnOutage(t *testing.T) {
	m, scrape := newMetrics(t, prom.Config{})
	synctest.Test(t, func(t *testing.T) {
		var up atomic.Bool
		send := outbox.SenderFunc[int, int](func(context.Context, outbox.Change[int, int]) error {
			if !up.Load() {
				return io.EOF
			}
			time.Sleep(time.Second)
			return nil
		})
		o, err := outbox.New(send, outbox.Config{Hooks: m.Outbox("status")})
		require.NoError(t, err)
		m.WatchOutbox("status", o)
		go func() { _ = o.Run(t.Context()) }()
		for key := range 5 {
			o.Put(key, key)
		}
		time.Sleep(time.Minute)
		requireLines(t, scrape(), `outbox_outage{name="status"} 1`, `outbox_undelivered_keys{name="status"} 5`)
		up.Store(true)
		time.Sleep(5 * time.Minute)
		requireLines(t, scrape(),
			`outbox_outage{name="status"} 0`, `outbox_outages_total{name="status"} 1`, `outbox_undelivered_keys{name="status"} 0`,
			`outbox_send_duration_seconds_sum{name="status",result="success"} 5`)
	})
}

func TestTheOldestCallShowsASendThatHangs(t *testing.T) {
	m, scrape := newMetrics(t, prom.Config{})
	synctest.Test(t, func(t *testing.T) {
		hang := func(ctx context.Context, _ outbox.Change[int, int]) error { <-ctx.Done(); return ctx.Err() }
		o, err := outbox.New(outbox.SenderFunc[int, int](hang), outbox.Config{})
		require.NoError(t, err)
		m.WatchCalls("status", o)
		go func() { _ = o.Run(t.Context()) }()
		requireLines(t, scrape(), `oldest_call_seconds{name="status"} 0`)
		o.Put(1, 1)
		time.Sleep(20 * time.Second)
		requireLines(t, scrape(), `oldest_call_seconds{name="status"} 20`)
	})
}
