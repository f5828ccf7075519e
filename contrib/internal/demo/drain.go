package demo

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/podrig/podrig/drain"
)

const (
	drainQuietPeriod = 200 * time.Millisecond
	drainSlowRequest = 2 * drainQuietPeriod
)

// drainScene restarts the application behind a sidecar, and then ends the pod.
func drainScene(ctx context.Context, s *stage) error {
	pod := &drainPod{entered: make(chan struct{}, 1), sawDown: make(chan struct{}, 1), resumed: make(chan struct{}, 1)}
	pod.startApp()
	defer pod.stopApp()
	servers, err := pod.sidecar()
	if err != nil {
		return err
	}
	s.say("A sidecar proxies to an application, with a quiet period of %v.", drainQuietPeriod)

	group, ctx := errgroup.WithContext(ctx)
	running, sigterm := context.WithCancel(ctx)
	defer sigterm()
	var signalled time.Time
	group.Go(func() error { return pod.drainer.Serve(running, servers...) })
	group.Go(func() error {
		if err := pod.restart(ctx, s); err != nil {
			return err
		}
		s.say("Now the pod is deleted, and the sidecar gets SIGTERM.")
		signalled = time.Now()
		sigterm()
		return nil
	})
	if err := group.Wait(); err != nil {
		return err
	}
	if time.Since(signalled) < drainQuietPeriod || pod.drainer.Reset() {
		return errors.New("the shutdown was cut short, or could be undone")
	}
	s.took(time.Since(signalled), "drained and stopped; nothing can make it ready again")
	return nil
}

type drainPod struct {
	drainer       *drain.Drainer
	public, admin string
	app           atomic.Pointer[httptest.Server] // nil while it is down
	slowDone      atomic.Bool

	entered, sawDown, resumed chan struct{}
}

func (p *drainPod) restart(ctx context.Context, s *stage) error {
	s.say("Its liveness probe fails during a %v request, so the kubelet calls preStop.", drainSlowRequest)
	slow := make(chan error, 1)
	go func() { slow <- p.expect(ctx, p.public+"/slow", "client", http.StatusOK) }()
	if err := p.await(ctx, p.entered, "the slow request"); err != nil {
		return err
	}
	began := time.Now()
	if err := p.expect(ctx, p.admin, "kubelet", http.StatusOK); err != nil {
		return err
	}
	if !p.slowDone.Load() {
		return errors.New("preStop returned with a request in flight")
	}
	if err := <-slow; err != nil {
		return err
	}
	s.took(time.Since(began), "preStop returned, once the request had its 200")

	began = time.Now()
	p.stopApp()
	if err := p.await(ctx, p.sawDown, "a failed health check"); err != nil {
		return err
	}
	if err := p.expect(ctx, p.public, "kube-probe/demo", http.StatusServiceUnavailable); err != nil {
		return err
	}
	s.took(time.Since(began), "the application is down; readiness is 503")

	began = time.Now()
	p.startApp()
	if err := p.await(ctx, p.resumed, "readiness"); err != nil {
		return err
	}
	for _, userAgent := range []string{"kube-probe/demo", "client"} {
		if err := p.expect(ctx, p.public, userAgent, http.StatusOK); err != nil {
			return err
		}
	}
	s.took(time.Since(began), "the application is back; readiness is 200 and requests are served")
	return nil
}

func (p *drainPod) sidecar() (_ []drain.Server, err error) {
	notify := func(event chan<- struct{}, happened bool) {
		if happened {
			select {
			case event <- struct{}{}:
			default:
			}
		}
	}
	p.drainer, err = drain.New(drain.Config{
		QuietPeriod:       drainQuietPeriod,
		HealthCheckPeriod: 20 * time.Millisecond,
		HealthCheck: func(ctx context.Context) error {
			conn, err := p.dialApp(ctx, "tcp", "")
			if err != nil {
				return err
			}
			return conn.Close()
		},
		Hooks: drain.Hooks{
			OnHealthCheck: func(_ time.Duration, err error) { notify(p.sawDown, err != nil) },
			OnStateChange: func(_, to drain.State) { notify(p.resumed, to == drain.StateServing) },
		},
	})
	if err != nil {
		return nil, err
	}
	proxy := &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", "application.test" },
		Transport: &http.Transport{DialContext: p.dialApp, DisableKeepAlives: true},
	}
	public, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	admin, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, errors.Join(err, public.Close())
	}
	p.public, p.admin = "http://"+public.Addr().String(), "http://"+admin.Addr().String()
	return []drain.Server{
		{HTTP: &http.Server{Handler: p.drainer.Handler(proxy)}, Listener: public},
		{HTTP: &http.Server{Handler: p.drainer.PreStopHandler()}, Listener: admin, Admin: true},
	}, nil
}

func (p *drainPod) startApp() {
	p.app.Store(httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/slow" {
			p.entered <- struct{}{}
			time.Sleep(drainSlowRequest)
			p.slowDone.Store(true)
		}
	})))
}

func (p *drainPod) stopApp() {
	if app := p.app.Swap(nil); app != nil {
		app.Close()
	}
}

func (p *drainPod) dialApp(ctx context.Context, network, _ string) (net.Conn, error) {
	app := p.app.Load()
	if app == nil {
		return nil, errors.New("the application is down")
	}
	return new(net.Dialer).DialContext(ctx, network, app.Listener.Addr().String())
}

func (*drainPod) expect(ctx context.Context, url, userAgent string, status int) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	req.Header.Set("User-Agent", userAgent)
	resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != status {
		return fmt.Errorf("%s got %s, not %d", userAgent, resp.Status, status)
	}
	return nil
}

func (*drainPod) await(ctx context.Context, event <-chan struct{}, what string) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	select {
	case <-event:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("waiting for %s: %w", what, ctx.Err())
	}
}
