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
	"path/filepath"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	v1 "k8s.io/api/core/v1"
)

// The columns.
const (
	bareCalls = "bare CRI calls"
	nodeagent = "nodeagent"
	kubelet   = "kubelet"
)

// agent is a running nodeagent or kubelet. Both are driven in the same way.
type agent struct {
	column, address string
	dir             string
	cmd             *exec.Cmd
}

// withAgent runs use with a new agent that serves on address, and then stops it.
func (b *bench) withAgent(ctx context.Context, column, runtime, address string, use func(*agent) error) error {
	dir, err := os.MkdirTemp(b.dir, column)
	if err != nil {
		return err
	}
	a := &agent{column: column, address: address, dir: dir}
	if err := os.Mkdir(a.manifests(), 0o700); err != nil {
		return err
	}
	log, err := os.Create(filepath.Join(dir, "log"))
	if err != nil {
		return err
	}
	defer log.Close()

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	a.cmd = b.agentCommand(ctx, a, runtime)
	a.cmd.Stdout, a.cmd.Stderr = log, log
	a.cmd.Cancel, a.cmd.WaitDelay = func() error { return a.cmd.Process.Signal(syscall.SIGTERM) }, 5*time.Second
	if err := a.cmd.Start(); err != nil {
		return err
	}
	err = b.until(ctx, "/pods to answer", func() (bool, error) {
		_, err := a.phases(ctx)
		return err == nil, nil
	})
	if err == nil {
		err = use(a)
	}
	stop()
	_ = a.cmd.Wait()
	if err != nil {
		text, _ := os.ReadFile(log.Name())
		return fmt.Errorf("%s: %w; its log ends:\n%s", column, err, text[max(0, len(text)-2000):])
	}
	return nil
}

func (b *bench) agentCommand(ctx context.Context, a *agent, runtime string) *exec.Cmd {
	if a.column == kubelet {
		cmd := exec.CommandContext(ctx, script("run-kubelet"), a.manifests())
		if b.evented {
			cmd.Args = append(cmd.Args, "evented")
		}
		cmd.Env = append(os.Environ(), "CONTAINER_RUNTIME_ENDPOINT="+runtime)
		return cmd
	}
	cmd := exec.CommandContext(ctx, b.nodeagent, "run",
		"--static-dir", a.manifests(), "--state-dir", filepath.Join(a.dir, "state"), "--runtime", runtime, "--listen", a.address)
	if b.process {
		cmd.Args = append(cmd.Args, "--relist-period", "5s")
	}
	return cmd
}

func (a *agent) manifests() string { return filepath.Join(a.dir, "manifests") }

func (a *agent) file(p pod) string { return filepath.Join(a.manifests(), p.name+".json") }

func (a *agent) put(pods ...pod) error {
	draft := filepath.Join(a.dir, "draft")
	for _, p := range pods {
		text, err := json.Marshal(p.manifest())
		if err != nil {
			return err
		}
		if err := errors.Join(os.WriteFile(draft, text, 0o600), os.Rename(draft, a.file(p))); err != nil {
			return err
		}
	}
	return nil
}

// phases reads /pods, by revision. It decodes no more, to leave the agent the CPU.
func (a *agent) phases(ctx context.Context) (map[string]v1.PodPhase, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+a.address+"/pods", nil)
	if err != nil {
		return nil, err
	}
	reply, err := (&http.Client{Timeout: time.Minute}).Do(request)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	var list struct {
		Items []struct {
			Metadata struct{ Labels map[string]string }
			Status   struct{ Phase v1.PodPhase }
		}
	}
	if err := json.NewDecoder(reply.Body).Decode(&list); err != nil {
		return nil, fmt.Errorf("/pods answered %s: %w", reply.Status, err)
	}
	phases := map[string]v1.PodPhase{}
	for _, item := range list.Items {
		phases[item.Metadata.Labels[revisionLabel]] = item.Status.Phase
	}
	return phases, nil
}

// gone is the phase of a pod that /pods does not list.
const gone v1.PodPhase = "gone"

// shows returns the condition that all the pods are in a phase.
func (a *agent) shows(ctx context.Context, want v1.PodPhase, pods ...pod) condition {
	return func() (bool, error) {
		phases, err := a.phases(ctx)
		for _, p := range pods {
			phase, listed := phases[p.revision]
			if !listed {
				phase = gone
			}
			if phase != want {
				return false, err
			}
		}
		return err == nil, err
	}
}

func (a *agent) residentMemory() (sample, error) {
	process, err := procfs.NewProc(a.cmd.Process.Pid)
	if err != nil {
		return sample{}, err
	}
	status, err := process.NewStatus()
	return sample{value: float64(status.VmRSS) / (1 << 20), unit: "MiB"}, err
}
