//go:build linux

package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/podrig/podrig/internal/remove"
)

const (
	checkPeriod   = 100 * time.Millisecond
	failedChecks  = 2
	detectionTime = failedChecks * checkPeriod

	patience = time.Minute // reached only when something is broken
)

// HAProxy balances by connection, as kube-proxy does. It asks each backend's admin
// port for readiness, and also checks the service port by connecting and sending nothing.
const haproxyConfig = `
global
  stats socket "%[1]s"
  nbthread 1
  maxconn 200
defaults
  mode tcp
  timeout connect 10s
  timeout check 10s
  timeout client 1m
  timeout server 1m
  %[2]s
  default-server check inter %[3]v fall %[4]d rise 1
listen service
  bind %[5]v
  balance roundrobin
  option httpchk
  http-check send meth GET uri / hdr User-Agent kube-probe/haproxy
%[6]s
backend connect-only
%[7]s
`

type haproxy struct {
	cmd *exec.Cmd
	dir string
}

func startHAProxy(front port, pods []*pod, redispatch bool) (*haproxy, error) {
	dir, err := os.MkdirTemp("", "balancer")
	if err != nil {
		return nil, err
	}
	config := filepath.Join(dir, "haproxy.cfg")
	h := &haproxy{dir: dir, cmd: child("haproxy", "-db", "-q", "-f", config)}
	h.cmd.Stderr = nil // it would report each change of a backend

	retries := "retries 0"
	if redispatch {
		retries = "retries 3\n  option redispatch 1"
	}
	var servers, connectOnly strings.Builder
	for i, p := range pods {
		fmt.Fprintf(&servers, "  server pod%d %v port %d\n", i, p.spec.Service, int(p.spec.Admin))
		fmt.Fprintf(&connectOnly, "  server pod%d %v\n", i, p.spec.Service)
	}
	text := fmt.Sprintf(haproxyConfig, h.socket(), retries, checkPeriod, failedChecks, front, &servers, &connectOnly)
	if err := h.start(config, text); err != nil {
		_ = remove.All(dir)
		return nil, err
	}
	return h, nil
}

func (h *haproxy) start(config, text string) error {
	if err := os.WriteFile(config, []byte(text), 0o600); err != nil {
		return err
	}
	if out, err := exec.Command("haproxy", "-c", "-f", config).CombinedOutput(); err != nil {
		return fmt.Errorf("haproxy: %w: %s", err, out)
	}
	return h.cmd.Start()
}

func (h *haproxy) socket() string { return filepath.Join(h.dir, "stats") }

func (h *haproxy) stop() {
	_ = h.cmd.Process.Kill()
	_ = h.cmd.Wait()
	_ = remove.All(h.dir)
}

// await returns when a check has found a backend "UP" or "DOWN".
func (h *haproxy) await(ctx context.Context, pod int, want string) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		status, err := h.status(pod)
		if status == want {
			return nil
		}
		select {
		case <-time.After(20 * time.Millisecond):
		case <-ctx.Done():
			return fmt.Errorf("waiting for backend %d to be %s, and it is %q (%v): %w", pod, want, status, err, ctx.Err()) //nolint:errorlint // err may be nil
		}
	}
}

// status is one such as "UP 1/2" while a backend is in doubt, as it is before its first check.
func (h *haproxy) status(pod int) (string, error) {
	conn, err := net.Dial("unix", h.socket())
	if err != nil {
		return "", err
	}
	defer conn.Close()
	fmt.Fprintln(conn, "show stat")
	table, err := io.ReadAll(conn)
	const statusColumn = 17
	for line := range strings.Lines(string(table)) {
		if strings.HasPrefix(line, fmt.Sprintf("service,pod%d,", pod)) {
			return strings.Split(line, ",")[statusColumn], nil
		}
	}
	return "", err
}
