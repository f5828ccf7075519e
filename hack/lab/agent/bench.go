//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"time"

	v1 "k8s.io/api/core/v1"
)

const (
	// The pause between looks at one pod is the resolution. A container's start
	// needs all the CPU, which looking more often would take from it.
	processPoll, containerPoll = time.Millisecond, 5 * time.Millisecond
	// slowPoll is for looks that are costly or not timed.
	slowPoll = 50 * time.Millisecond
)

// The rows that more than one subject has.
const (
	startRow   = "manifest to Running"
	replaceRow = "changed manifest to successor Running"
)

var errLimit = errors.New("the limit has passed")

type bench struct {
	options
	dir     string
	serial  int
	results results
}

type condition func() (bool, error)

func await(ctx context.Context, limit, pause time.Duration, met condition) error {
	for began := time.Now(); time.Since(began) < limit; time.Sleep(pause) {
		if ok, err := met(); ok || err != nil || ctx.Err() != nil {
			return errors.Join(err, ctx.Err())
		}
		// A slow subject is looked at less often, for an error of at most 1%.
		pause = max(pause, time.Since(began)/100)
	}
	return errLimit
}

// until waits for something that is not being timed.
func (b *bench) until(ctx context.Context, what string, met condition) error {
	if err := await(ctx, b.limit, slowPoll, met); err != nil {
		return fmt.Errorf("waiting for %s: %w", what, err)
	}
	return nil
}

// record times work. One that ends with errLimit counts as a capped sample. With
// no row, it is a warm-up.
func (b *bench) record(row, column string, work func() error) error {
	// The last step's tail ends, and the start falls anywhere in an agent's periods.
	time.Sleep(100*time.Millisecond + rand.N(100*time.Millisecond))
	began := time.Now()
	err := work()
	if capped := errors.Is(err, errLimit); row != "" && (err == nil || capped) {
		b.results.add(row, column, sample{value: time.Since(began).Seconds() * 1000, unit: "ms", capped: capped})
	}
	return err
}

// transition times from act until the agent shows the pod in a phase.
func (b *bench) transition(ctx context.Context, row string, a *agent, p pod, want v1.PodPhase, act func() error) error {
	return b.record(row, a.column, func() error {
		if err := act(); err != nil {
			return err
		}
		pause := containerPoll
		if b.process {
			pause = processPoll
		}
		return await(ctx, b.limit, pause, a.shows(ctx, want, p))
	})
}

func (b *bench) start(ctx context.Context, row string, a *agent, p pod) error {
	return b.transition(ctx, row, a, p, v1.PodRunning, func() error { return a.put(p) })
}

func (b *bench) remove(ctx context.Context, row string, a *agent, p pod) error {
	return b.transition(ctx, row, a, p, gone, func() error { return os.Remove(a.file(p)) })
}

// processes times nodeagent with no container runtime.
func (b *bench) processes(ctx context.Context) error {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	_ = free.Close()
	return b.withAgent(ctx, nodeagent, "process", free.Addr().String(), func(a *agent) error {
		for range b.samples {
			p := b.newPod()
			if err := b.start(ctx, startRow, a, p); err != nil {
				return err
			}
			if err := b.remove(ctx, "removal to gone", a, p); err != nil {
				return err
			}
		}
		return nil
	})
}
