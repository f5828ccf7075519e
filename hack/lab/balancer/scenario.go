//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"syscall"
	"time"
)

type protocol string

const (
	gRPC   protocol = "gRPC"
	http2  protocol = "HTTP/2"
	http1  protocol = "HTTP/1.1"
	rawTCP protocol = "TCP"
)

var protocols = []protocol{gRPC, http2, http1, rawTCP}

// method is a way to take a backend out of service.
type method string

const (
	podrig        method = "podrig"
	podrigPreStop method = "podrig, by preStop" // the process stays, and serves again
	gracefulStop  method = "a graceful stop alone"
	knative       method = "Knative's Drainer"
)

const backends = 3

// scenario is one row of the table.
type scenario struct {
	Protocol     protocol
	Method       method
	Rounds       int
	Quiet, Grace time.Duration
	Redispatch   bool
}

func (s scenario) String() string { return fmt.Sprintf("%s, %s", s.Protocol, s.Method) }

type result struct {
	calls    int
	failures []error
	drains   []time.Duration
	killed   int // backends that outlasted their grace period
}

func (s scenario) run(ctx context.Context) (r result, err error) {
	ports, release, err := reservePorts(1 + 2*backends)
	if err != nil {
		return r, err
	}
	defer release()
	front := ports[2*backends]
	var pods []*pod
	for i := range backends {
		p := &pod{spec: backendSpec{scenario: s, Service: ports[2*i], Admin: ports[2*i+1]}}
		if err := p.start(); err != nil {
			return r, err
		}
		defer p.terminate(0) //nolint:errcheck // it is killed
		pods = append(pods, p)
	}
	proxy, err := startHAProxy(front, pods, s.Redispatch)
	if err != nil {
		return r, err
	}
	defer proxy.stop()
	for i := range pods {
		if err := proxy.await(ctx, i, "UP"); err != nil {
			return r, err
		}
	}

	stopLoad := startLoad(s.Protocol, front)
	defer func() { r.calls, r.failures = stopLoad() }()
	for range s.Rounds {
		for i, p := range pods {
			if err := s.restart(ctx, proxy, i, p, &r); err != nil {
				return r, err
			}
		}
	}
	return r, nil
}

// restart takes one backend out of service, and returns when HAProxy uses it again.
func (s scenario) restart(ctx context.Context, proxy *haproxy, i int, p *pod, r *result) error {
	began := time.Now()
	if s.Method == podrigPreStop {
		if err := p.preStop(ctx); err != nil {
			return err
		}
		r.drains = append(r.drains, time.Since(began))
		return proxy.await(ctx, i, "UP")
	}

	killed, err := p.terminate(s.Grace)
	if err != nil {
		return err
	}
	r.drains = append(r.drains, time.Since(began))
	if killed {
		r.killed++
	}
	// A real pod is not replaced within the time that the balancer takes to notice.
	if err := proxy.await(ctx, i, "DOWN"); err != nil {
		return err
	}
	if err := p.start(); err != nil {
		return err
	}
	return proxy.await(ctx, i, "UP")
}

// pod is a backend's process, which is this program again.
type pod struct {
	spec backendSpec
	cmd  *exec.Cmd // nil while it is down
}

func (p *pod) start() error {
	spec, err := json.Marshal(p.spec)
	if err != nil {
		return err
	}
	cmd := child("/proc/self/exe")
	cmd.Env = append(os.Environ(), backendVariable+"="+string(spec))
	if err := cmd.Start(); err != nil {
		return err
	}
	p.cmd = cmd
	return nil
}

// terminate sends SIGTERM, and SIGKILL after grace, as the kubelet does.
func (p *pod) terminate(grace time.Duration) (killed bool, err error) {
	cmd := p.cmd
	if cmd == nil {
		return false, nil
	}
	p.cmd = nil
	_ = cmd.Process.Signal(syscall.SIGTERM)
	kill := time.AfterFunc(grace, func() { _ = cmd.Process.Kill() })
	err = cmd.Wait()
	if !kill.Stop() && err != nil {
		return true, nil
	}
	return false, err
}

func (p *pod) preStop(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+p.spec.Admin.String()+preStopPath, nil)
	if err != nil {
		return err
	}
	resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return errors.New("preStop answered " + resp.Status)
	}
	return nil
}

// child is a command that does not outlive this process.
func child(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Stderr = os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}
