//go:build unix

package draine2e

import (
	"context"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/signal"
	"syscall"
	"testing"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/coder/websocket"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/drain"
)

const (
	restarts    = 20
	quietPeriod = 45 * time.Second
	checkPeriod = time.Second
	patience    = time.Minute // real time, reached only by a failing test
	appURL      = "http://application.test"
)

// pod is a proxy and its application. The drainer's clock moves only when the
// test moves it, so a slow machine cannot outlast the quiet period.
type pod struct {
	t             *testing.T
	clock         *clock.Mock
	drainer       *drain.Drainer
	app           application
	direct        *client // to the application, past the proxy
	public, admin string
	served        <-chan error
	balancer      *balancer
}

func TestRestartsThenTermination(t *testing.T) {
	p := startPod(t)
	var stopLoad func()
	p.balancer, stopLoad = startBalancer(t, p.public)

	for range restarts {
		socket := p.takeTraffic()
		p.preStop(func() {})
		p.terminateApplication(socket)
		p.pollUntil("a failed check", func() bool { return p.drainer.Snapshot().CheckError != "" })
		require.ErrorContains(t, p.balancer.clients[0].send(t.Context(), p.public, "kube-probe/1.34"), "503")
		p.app.start(t)
		p.pollUntil("readiness", p.drainer.Ready)
	}

	socket := p.takeTraffic()
	p.preStop(func() {
		require.NoError(t, syscall.Kill(os.Getpid(), syscall.SIGTERM))
		p.await("Shutdown", func() bool { return p.drainer.Snapshot().State == drain.StateShuttingDown })
	})
	require.Equal(t, drain.Snapshot{State: drain.StateShuttingDown, LongLived: 1, Waiters: 1}, p.drainer.Snapshot(),
		"the WebSocket holds Shutdown")
	stopLoad()
	p.terminateApplication(socket)
	require.NoError(t, p.result("Serve", p.served))
	require.Equal(t, drain.Snapshot{State: drain.StateShuttingDown}, p.drainer.Snapshot())
	for _, c := range p.balancer.clients {
		t.Logf("HTTP/%d: %d requests served", c.major, c.served.Load())
	}
}

func startPod(t *testing.T) *pod {
	p := &pod{t: t, clock: clock.NewMock()}
	p.app.start(t)
	upstream := &http.Transport{DialContext: p.app.dial, DisableKeepAlives: true}
	p.direct = &client{Client: http.Client{Transport: upstream}, major: 1}
	var err error
	p.drainer, err = drain.New(drain.Config{
		Clock: p.clock, QuietPeriod: quietPeriod, NoLongLivedTimeout: true,
		HealthCheck:       func(ctx context.Context) error { return p.direct.send(ctx, appURL, "check") },
		HealthCheckPeriod: checkPeriod, HealthCheckTimeout: 1000 * time.Hour, ResumeAfter: 1000 * time.Hour,
	})
	require.NoError(t, err)

	target, err := url.Parse(appURL)
	require.NoError(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport = upstream
	public := drain.Server{HTTP: &http.Server{Handler: p.drainer.Handler(proxy), Protocols: new(http.Protocols)}}
	public.HTTP.Protocols.SetHTTP1(true)
	public.HTTP.Protocols.SetUnencryptedHTTP2(true)
	admin := drain.Server{HTTP: &http.Server{Handler: p.drainer.PreStopHandler()}, Admin: true}
	public.Listener, p.public = listen(t)
	admin.Listener, p.admin = listen(t)

	ctx, stop := signal.NotifyContext(t.Context(), syscall.SIGTERM)
	t.Cleanup(stop)
	p.served = background(func() error { return p.drainer.Serve(ctx, public, admin) })
	return p
}

func listen(t *testing.T) (net.Listener, string) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	return l, "http://" + l.Addr().String()
}

// takeTraffic waits for load over both protocols, and opens a WebSocket. The
// channel tells how that ended.
func (p *pod) takeTraffic() <-chan error {
	for _, c := range p.balancer.clients {
		want := c.served.Load() + 10
		p.await("traffic", func() bool { return c.served.Load() >= want })
	}
	conn, _, err := websocket.Dial(p.t.Context(), p.public+"/socket", nil) //nolint:bodyclose // Dial owns the body
	require.NoError(p.t, err)
	return background(func() error {
		defer conn.CloseNow() //nolint:errcheck // the close handshake has closed it
		_, _, err := conn.Read(p.t.Context())
		return err
	})
}

// preStop calls the hook as the kubelet does, while a slow request over each
// protocol outlasts the quiet period.
func (p *pod) preStop(meanwhile func()) {
	ctx, kubelet := p.t.Context(), newClient(p.t, 1)
	hook := background(func() error { return kubelet.send(ctx, p.admin, "kube-lifecycle/1.34") })
	p.await("the hook", func() bool { return p.drainer.Snapshot().PreStops == 1 })
	meanwhile()
	p.await("the balancer to notice", func() bool { return !p.balancer.routes() && p.drainer.Snapshot().InFlight == 0 })

	p.clock.Add(quietPeriod - time.Second)
	var slow []<-chan error
	for _, c := range p.balancer.clients {
		slow = append(slow, background(func() error { return c.send(ctx, p.public+"/slow", "straggler") }))
	}
	p.await("the stragglers to restart the quiet period", func() bool {
		s := p.drainer.Snapshot()
		return s.InFlight == len(slow) && s.QuietLeft == quietPeriod
	})
	// A request is counted a moment before its arrival is timed, so the period may restart once more.
	p.await("the quiet period", func() bool {
		p.clock.Add(quietPeriod)
		return p.drainer.Snapshot().QuietLeft == 0
	})
	require.Equal(p.t, 1, p.drainer.Snapshot().PreStops, "requests in flight hold the hook")

	require.NoError(p.t, p.direct.send(ctx, appURL+"/release", "test"))
	require.NoError(p.t, p.result("the hook", hook))
	for _, request := range slow {
		require.NoError(p.t, p.result("a slow request", request))
	}
}

func (p *pod) terminateApplication(socket <-chan error) {
	require.Equal(p.t, 1, p.drainer.Snapshot().LongLived, "the WebSocket outlives the hook")
	p.app.terminate(p.t)
	err := p.result("the WebSocket", socket)
	require.Equal(p.t, websocket.StatusGoingAway, websocket.CloseStatus(err), "it ended with %v", err)
	p.await("the WebSocket to be counted out", func() bool { return p.drainer.Snapshot().LongLived == 0 })
}

// pollUntil lets the drainer run health checks until done holds.
func (p *pod) pollUntil(what string, done func() bool) {
	p.t.Helper()
	p.await(what, func() bool {
		p.clock.Add(checkPeriod)
		return done()
	})
}

func (p *pod) await(what string, done func() bool) {
	p.t.Helper()
	require.Eventually(p.t, done, patience, time.Millisecond, "waiting for %s", what)
}

func (p *pod) result(what string, c <-chan error) error {
	p.t.Helper()
	select {
	case err := <-c:
		return err
	case <-time.After(patience):
		p.t.Fatalf("waiting for %s: %+v", what, p.drainer.Snapshot())
		return nil
	}
}

func background(f func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- f() }()
	return result
}
