//go:build unix

// Package rig drives an agent from outside, manifests in and /pods out, for the
// demo and the tests.
package rig

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podrig/podrig/contrib/internal/agent"
	"github.com/podrig/podrig/contrib/kube/manifests"
)

// Rig is an agent on the process runtime, serving on loopback.
type Rig struct {
	StaticDir, PodDir, StateDir, URL string
	// Stop ends the agent and its pods, and returns its error.
	Stop func() error

	client http.Client
	ctx    context.Context // ends with the agent
}

// Start starts an agent whose folders are in dir, and waits until it is ready.
// Only the eviction thresholds in cfg apply, so a full disk refuses no pod.
func Start(ctx context.Context, dir string, cfg agent.Config) (*Rig, error) {
	r := &Rig{StaticDir: filepath.Join(dir, "static"), PodDir: filepath.Join(dir, "pods"), StateDir: filepath.Join(dir, "state")}
	if err := errors.Join(os.MkdirAll(r.StaticDir, 0o700), os.MkdirAll(r.PodDir, 0o700)); err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	r.URL, r.client.Transport = "http://"+listener.Addr().String(), &http.Transport{}
	cfg.Folders = []manifests.Folder{{Path: r.StaticDir, Static: true}, {Path: r.PodDir}}
	cfg.Eviction.Settings.NoDefaults = true
	cfg.Runtime, cfg.StateDir, cfg.QuietPeriod = agent.ProcessRuntime, r.StateDir, time.Millisecond

	ctx, cancel := context.WithCancelCause(ctx)
	done := make(chan error, 1)
	go func() {
		err := agent.Serve(ctx, listener, cfg)
		cancel(err)
		done <- err
	}()
	r.ctx, r.Stop = ctx, sync.OnceValue(func() error {
		r.client.CloseIdleConnections()
		cancel(nil)
		return <-done
	})
	if err := r.Until(func() error { _, err := r.Get("/readyz"); return err }); err != nil {
		return nil, errors.Join(err, r.Stop())
	}
	return r, nil
}

// Get returns the body of a path that answers 200.
func (r *Rig) Get(path string) ([]byte, error) {
	request, err := http.NewRequestWithContext(r.ctx, http.MethodGet, r.URL+path, nil)
	if err != nil {
		return nil, err
	}
	response, err := r.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s: %s", path, response.Status, body)
	}
	return body, err
}

// patience is generous, for a loaded machine. Only a failure waits that long.
const patience = time.Minute

// Until polls check until it passes.
func (r *Rig) Until(check func() error) error {
	ctx, cancel := context.WithTimeout(r.ctx, patience)
	defer cancel()
	for {
		err := check()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", context.Cause(ctx), err)
		case <-time.After(time.Millisecond):
		}
	}
}

// Await returns the named pod once want holds. An absent pod is the zero Pod.
func (r *Rig) Await(name string, want func(v1.Pod) bool) (pod v1.Pod, err error) {
	err = r.Until(func() error {
		body, err := r.Get("/pods")
		if err != nil {
			return err
		}
		var list v1.PodList
		if err := json.Unmarshal(body, &list); err != nil {
			return err
		}
		pod = v1.Pod{}
		for _, item := range list.Items {
			if item.Name == name {
				pod = item
			}
		}
		if !want(pod) {
			return fmt.Errorf("waiting for pod %s in %s", name, body)
		}
		return nil
	})
	return pod, err
}

// InPhase is a condition for Await.
func InPhase(phase v1.PodPhase) func(v1.Pod) bool {
	return func(pod v1.Pod) bool { return pod.Status.Phase == phase }
}

// Gone is a condition for Await.
func Gone(pod v1.Pod) bool { return pod.Name == "" }

// Idle is a script that runs until SIGTERM.
const Idle = `trap 'exit 0' TERM; sleep 600 & wait`

// Shell returns a container that runs a script, with args from $1.
func Shell(name, script string, args ...string) v1.Container {
	return v1.Container{Name: name, Command: []string{"sh", "-c", script, name}, Args: args}
}

// Pod returns a manifest.
func Pod(name string, containers ...v1.Container) *v1.Pod {
	return &v1.Pod{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       v1.PodSpec{Containers: containers},
	}
}

// File is where Put writes the named pod.
func File(dir, name string) string { return filepath.Join(dir, name+".json") }

// Put writes a manifest into dir, in one step.
func Put(dir string, pod *v1.Pod) error {
	data, err := json.Marshal(pod)
	if err != nil {
		return err
	}
	hidden := File(dir, "."+pod.Name)
	if err := os.WriteFile(hidden, data, 0o600); err != nil {
		return err
	}
	return os.Rename(hidden, File(dir, pod.Name))
}
