//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	v1 "k8s.io/api/core/v1"
)

// agentAddress is the kubelet's, in hack/run-kubelet. One agent runs at a time.
const agentAddress = "127.0.0.1:10255"

// containerBench times the subjects on the containerd of hack/with-containerd.
type containerBench struct {
	*bench
	endpoint string
	bare     *bare
}

func (b *bench) containers(ctx context.Context) error {
	c := containerBench{bench: b, endpoint: os.Getenv("CONTAINER_RUNTIME_ENDPOINT")}
	conn, err := dial(c.endpoint)
	if err != nil {
		return err
	}
	defer conn.Close()
	c.bare = newBare(conn, b.dir)
	c.bare.seccomp = b.bareSeccomp
	if err := call(ctx, "containerd", "--version"); err != nil {
		return err
	}

	agents := []string{nodeagent}
	if _, err := exec.LookPath("kubelet"); err != nil || b.kubeletSamples < 1 {
		fmt.Println("no kubelet is timed")
	} else if err := call(ctx, "kubelet", "--version"); err != nil {
		return err
	} else {
		agents = append(agents, kubelet)
	}
	for _, column := range agents {
		if err := c.onRuntime(ctx, column, c.endpoint, func(a *agent) error { return c.lives(ctx, a) }); err != nil {
			return err
		}
		if err := c.hang(ctx, column); err != nil {
			return err
		}
	}
	for range b.bursts {
		if err := c.bareBurst(ctx); err != nil {
			return err
		}
		for _, column := range agents {
			if err := c.onRuntime(ctx, column, c.endpoint, func(a *agent) error { return c.burst(ctx, a) }); err != nil {
				return err
			}
		}
	}
	return nil
}

// onRuntime runs use with an agent that has run a pod before, and then empties
// the runtime. A wait that reaches the limit ends use, not the benchmark.
func (c containerBench) onRuntime(ctx context.Context, column, endpoint string, use func(*agent) error) error {
	err := c.withAgent(ctx, column, endpoint, agentAddress, func(a *agent) error {
		if err := c.visit(ctx, "", a); err != nil {
			return fmt.Errorf("warming up: %w", err)
		}
		err := use(a)
		if errors.Is(err, errLimit) {
			fmt.Printf("%s: some samples were given up: %v\n", column, err)
			return nil
		}
		return err
	})
	return errors.Join(err, c.bare.removeAll(ctx))
}

func (c containerBench) samplesOf(a *agent) int {
	if a.column == kubelet {
		return c.kubeletSamples
	}
	return c.samples
}

// visit times the start of a pod, and removes it again.
func (c containerBench) visit(ctx context.Context, row string, a *agent) error {
	p := c.newPod()
	if err := c.start(ctx, row, a, p); err != nil {
		return err
	}
	if _, err := c.awaitSleeper(ctx, p); err != nil {
		return err
	}
	return c.dispose(ctx, a, p)
}

// dispose also waits for the runtime, since a kubelet drops a pod from /pods
// before it stops it.
func (c containerBench) dispose(ctx context.Context, a *agent, p pod) error {
	if err := c.remove(ctx, "", a, p); err != nil {
		return err
	}
	return c.until(ctx, "the sandbox to stop", func() (bool, error) { return c.bare.stopped(ctx, p) })
}

func (c containerBench) awaitSleeper(ctx context.Context, p pod) (pid int, err error) {
	err = c.until(ctx, "the pod's process", func() (bool, error) { pid = p.sleeper(); return pid != 0, nil })
	return pid, err
}

// lives takes pods through start, replacement and exit. The bare calls take turns
// with nodeagent's, so that both meet the same noise; a kubelet would remove their pods.
func (c containerBench) lives(ctx context.Context, a *agent) error {
	for range c.samplesOf(a) {
		if a.column == nodeagent {
			if err := c.bareLife(ctx); err != nil {
				return err
			}
		}
		if err := c.life(ctx, a); err != nil {
			return err
		}
	}
	return nil
}

func (c containerBench) life(ctx context.Context, a *agent) error {
	first := c.newPod()
	second := c.successor(first)
	if err := c.start(ctx, startRow, a, first); err != nil {
		return err
	}
	if _, err := c.awaitSleeper(ctx, first); err != nil {
		return err
	}
	if err := c.start(ctx, replaceRow, a, second); err != nil {
		return err
	}
	pid, err := c.awaitSleeper(ctx, second)
	if err != nil {
		return err
	}
	exit := func() error { return syscall.Kill(pid, syscall.SIGKILL) }
	if err := c.transition(ctx, "process exit to Succeeded", a, second, v1.PodSucceeded, exit); err != nil {
		return err
	}
	return c.dispose(ctx, a, second)
}

// hang times starts through a proxy, before and while it holds up the status
// calls for another pod's container.
func (c containerBench) hang(ctx context.Context, column string) error {
	proxy, err := startProxy(filepath.Join(c.dir, "proxy.sock"), c.bare.conn)
	if err != nil {
		return err
	}
	defer proxy.stop()
	return c.onRuntime(ctx, column, proxy.endpoint, func(a *agent) error {
		victim := c.newPod()
		if err := c.start(ctx, "", a, victim); err != nil {
			return err
		}
		for range c.samplesOf(a) {
			if err := c.visit(ctx, "start, through a proxy", a); err != nil {
				return err
			}
		}

		pid, err := c.awaitSleeper(ctx, victim)
		if err != nil {
			return err
		}
		id, err := c.bare.containerOf(ctx, victim)
		if err != nil {
			return err
		}
		proxy.hangStatusOf(id)
		// Its exit gives the agent a reason to ask.
		if err := syscall.Kill(pid, syscall.SIGKILL); err != nil {
			return err
		}
		for range c.samplesOf(a) {
			if err := c.until(ctx, "a status call to hang", func() (bool, error) { return proxy.hanging.Load() > 0, nil }); err != nil {
				return err
			}
			if err := c.visit(ctx, "the same, while another container's status call hangs", a); err != nil {
				return err
			}
		}
		return nil
	})
}

func (c containerBench) manyPods() (row string, pods []pod) {
	for range c.pods {
		pods = append(pods, c.newPod())
	}
	return fmt.Sprintf("%d pods at once to Running", c.pods), pods
}

func (c containerBench) burst(ctx context.Context, a *agent) error {
	row, pods := c.manyPods()
	err := c.record(row, a.column, func() error {
		if err := a.put(pods...); err != nil {
			return err
		}
		return await(ctx, 4*c.limit, slowPoll, a.shows(ctx, v1.PodRunning, pods...))
	})
	if err != nil {
		return err
	}
	time.Sleep(3 * time.Second) // a few relists
	memory, err := a.residentMemory()
	if err != nil {
		return err
	}
	c.results.add(fmt.Sprintf("resident memory at %d pods", c.pods), a.column, memory)
	return c.exitTogether(ctx, a, pods)
}

func (c containerBench) exitTogether(ctx context.Context, a *agent, pods []pod) error {
	var pids []int
	for _, p := range pods {
		pid, err := c.awaitSleeper(ctx, p)
		if err != nil {
			return err
		}
		pids = append(pids, pid)
	}
	return c.record(fmt.Sprintf("%d pods exit at once", c.pods), a.column, func() error {
		for _, pid := range pids {
			if err := syscall.Kill(pid, syscall.SIGKILL); err != nil {
				return err
			}
		}
		return await(ctx, 4*c.limit, slowPoll, a.shows(ctx, v1.PodSucceeded, pods...))
	})
}
