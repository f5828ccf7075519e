package drain_test

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/drain"
)

func onPath(path string) func(*http.Request) bool {
	return func(r *http.Request) bool { return r.URL.Path == path }
}

func TestKindsOfRequest(t *testing.T) {
	kubelet := []string{"User-Agent", "kube-probe/1.34"}
	for name, tc := range map[string]struct {
		path                string
		headers             []string
		serving, draining   int
		inFlight, longLived int
	}{
		"ordinary":            {"/", nil, 418, 418, 1, 0},
		"kubelet":             {"/", kubelet, 202, 503, 0, 0},
		"other prober":        {"/", []string{"User-Agent", "balancer/2"}, 202, 503, 0, 0},
		"liveness":            {"/livez", kubelet, 418, 418, 0, 0},
		"client on that path": {"/livez", nil, 418, 418, 1, 0},
		"Knative":             {"/", []string{"K-Network-Probe", "probe", "K-Network-Hash", "abc"}, 200, 503, 0, 0},
		"Knative, no hash":    {"/", []string{"K-Network-Probe", "probe"}, 400, 503, 0, 0},
		"Knative, other kind": {"/", []string{"K-Network-Probe", "queue"}, 418, 418, 1, 0},
		"excluded":            {"/metrics", nil, 418, 418, 0, 0},
		"stream":              {"/watch", nil, 418, 418, 0, 1},
		"ignored upgrade":     {"/", []string{"Upgrade", "h2c"}, 418, 418, 1, 0},
		"stream with upgrade": {"/watch", []string{"Upgrade", "h2c"}, 418, 418, 0, 1},
	} {
		bubble(t, name, func(t *testing.T) {
			d := newDrainer(t, drain.Config{
				ProbeHandler:    http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusAccepted) }),
				ProbeUserAgents: []string{"balancer/"},
				IsLiveness:      onPath("/livez"), IsExcluded: onPath("/metrics"), IsLongLived: onPath("/watch"),
			})
			var during drain.Snapshot
			h := d.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				during = d.Snapshot()
				teapot(w, r)
			}))
			require.Equal(t, tc.serving, get(h, tc.path, tc.headers...).Code)
			c := start(t, d.Shutdown)
			pass(time.Second)
			require.Equal(t, tc.draining, get(h, tc.path, tc.headers...).Code)
			require.Equal(t, []int{tc.inFlight, tc.longLived}, []int{during.InFlight, during.LongLived})
			c.ends(t, quiet+time.Duration(tc.inFlight+tc.longLived)*time.Second, nil)
		})
	}
}

func TestProbeReplies(t *testing.T) {
	d := newDrainer(t, drain.Config{})
	h := d.Handler(teapot)
	require.Equal(t, http.StatusTeapot, get(h, "/", "User-Agent", "kube-probe/1.34").Code, "the application answers")
	require.Equal(t, "abc", get(h, "/", "K-Network-Probe", "probe", "K-Network-Hash", "abc").Header().Get("K-Network-Hash"))
	unready(t, d)
	require.Equal(t, "shutting down\n", get(h, "/", "User-Agent", "kube-probe/1.34").Body.String())
	for path, want := range map[string]int{"/livez": 418, "/livez/etcd": 418, "/actuator/health/liveness": 418, "/readyz": 503, "/delivery": 503} {
		require.Equal(t, want, get(h, path, "User-Agent", "kube-probe/1.34").Code, path)
	}
}

func TestPreStopBehindHandlerDoesNotWaitForItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDrainer(t, drain.Config{DrainTimeout: time.Hour})
		require.Equal(t, http.StatusOK, get(d.Handler(d.PreStopHandler()), "/", "User-Agent", "kube-lifecycle/1.34").Code)
	})
}

func TestPanickingHandlerIsCountedOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDrainer(t, drain.Config{IsLongLived: onPath("/watch")})
		h := d.Handler(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
		require.Panics(t, func() { get(h, "/") })
		require.Panics(t, func() { get(h, "/watch") })
		require.Panics(t, func() { get(h, "/", "Upgrade", "websocket") })
		start(t, d.Shutdown).ends(t, quiet, nil)
	})
}

func TestOrdinaryRequestIsNotWrappedAndAllocatesNothing(t *testing.T) {
	d := newDrainer(t, drain.Config{})
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
	var seen http.ResponseWriter
	h := d.Handler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { seen = w }))
	require.Zero(t, testing.AllocsPerRun(100, func() { h.ServeHTTP(w, r) }))
	unready(t, d)
	require.Zero(t, testing.AllocsPerRun(100, func() { h.ServeHTTP(w, r) }))
	require.Same(t, w, seen)
	require.Equal(t, http.Header{"Connection": {"close"}}, w.Header())
}

func TestConnectOverHTTP2IsLongLived(t *testing.T) {
	d := newDrainer(t, drain.Config{})
	r := httptest.NewRequest(http.MethodConnect, "/", nil)
	r.ProtoMajor = 2
	var during drain.Snapshot
	d.Handler(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { during = d.Snapshot() })).ServeHTTP(httptest.NewRecorder(), r)
	require.Equal(t, drain.Snapshot{State: drain.StateServing, LongLived: 1}, during)
	require.Zero(t, d.Snapshot().LongLived)
}

func TestABalancersHealthCheckIsAProbe(t *testing.T) {
	for _, agent := range []string{"ELB-HealthChecker/2.0", "GoogleHC/1.0", "Envoy/HC"} {
		for want, agents := range map[int][]string{http.StatusServiceUnavailable: nil, http.StatusTeapot: {}} {
			d := newDrainer(t, drain.Config{QuietPeriod: 1, ProbeUserAgents: agents})
			require.NoError(t, d.Drain(t.Context()))
			request, reply := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil), httptest.NewRecorder()
			request.Header.Set("User-Agent", agent)
			d.Handler(teapot).ServeHTTP(reply, request)
			require.Equal(t, want, reply.Code, agent)
		}
	}
}

func TestScrapesDoNotHoldUpADrain(t *testing.T) {
	const interval, scrapes = 5 * time.Second, 3
	for name, tc := range map[string]struct {
		isExcluded func(*http.Request) bool
		took       time.Duration
	}{
		"by default":           {nil, quiet},
		"unless they are work": {func(*http.Request) bool { return false }, scrapes*interval + quiet},
	} {
		bubble(t, name, func(t *testing.T) {
			d := newDrainer(t, drain.Config{IsExcluded: tc.isExcluded})
			c := start(t, d.Shutdown)
			for range scrapes {
				pass(interval)
				reply := get(d.Handler(teapot), "/metrics", "X-Prometheus-Scrape-Timeout-Seconds", "4")
				require.Equal(t, http.StatusTeapot, reply.Code)
			}
			c.ends(t, tc.took, nil)
		})
	}
}
