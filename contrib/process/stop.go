//go:build unix

package process

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/podrig/podrig/internal/remove"
	"github.com/podrig/podrig/pleg"
)

// Stop sends SIGTERM to an instance's process group and SIGKILL after grace, or only
// SIGKILL if grace is not positive. It returns once the instance has exited. One that
// has exited already, or is unknown, is no error.
//
// An instance gets one SIGTERM however often it is stopped, since many programs take a
// second as "exit now". The earliest deadline holds, even if ctx ends before it. With
// [Config.Adopt] the next agent knows of the SIGTERM but not of the deadline, so it has to
// call Stop again.
func (r *Runtime) Stop(ctx context.Context, id string, grace time.Duration) error {
	ctx, end, err := r.begin(ctx)
	if err != nil {
		return err
	}
	defer end()
	if in := r.find(id); in != nil {
		return r.stop(ctx, []*instance{in}, grace)
	}
	return nil
}

// StopPod is [Runtime.Stop] for all of a pod's instances at once.
func (r *Runtime) StopPod(ctx context.Context, pod pleg.PodID, grace time.Duration) error {
	ctx, end, err := r.begin(ctx)
	if err != nil {
		return err
	}
	defer end()
	return r.stop(ctx, r.inPod(pod), grace)
}

func (r *Runtime) stop(ctx context.Context, instances []*instance, grace time.Duration) error {
	for _, in := range instances {
		r.beginStop(in, grace)
	}
	for _, in := range instances {
		select {
		case <-in.exited:
		case <-ctx.Done():
		}
		if in.running() {
			return fmt.Errorf("process: waiting for container %q of pod %q to exit: %w", in.spec.Name, in.pod, ended(ctx))
		}
	}
	return nil
}

// ended returns ctx's error, or ErrClosed if Close is what ended it.
func ended(ctx context.Context) error {
	if errors.Is(context.Cause(ctx), ErrClosed) {
		return ErrClosed
	}
	return ctx.Err()
}

// Remove kills an instance if it runs, deletes its logs and forgets it. An unknown ID is
// no error. After an error the instance is still shown, and Remove can be called again.
func (r *Runtime) Remove(ctx context.Context, id string) error {
	ctx, end, err := r.begin(ctx)
	if err != nil {
		return err
	}
	defer end()
	if in := r.find(id); in != nil {
		return r.remove(ctx, []*instance{in})
	}
	return nil
}

// RemovePod is [Runtime.Remove] for all of a pod's instances.
func (r *Runtime) RemovePod(ctx context.Context, pod pleg.PodID) error {
	ctx, end, err := r.begin(ctx)
	if err != nil {
		return err
	}
	defer end()
	return r.remove(ctx, r.inPod(pod))
}

// remove goes from the oldest instance to the latest, so that a container never seems
// to be at an earlier attempt.
func (r *Runtime) remove(ctx context.Context, instances []*instance) error {
	if err := r.stop(ctx, instances, 0); err != nil {
		return err
	}
	for _, in := range instances {
		if err := r.removeExited(ctx, in); err != nil {
			return fmt.Errorf("process: removing container %q of pod %q: %w", in.spec.Name, in.pod, err)
		}
	}
	return nil
}

func (r *Runtime) removeExited(ctx context.Context, in *instance) error {
	defer r.lockPod(in.pod)()
	if r.find(in.id) == nil {
		return nil // another call came first, and the log's name may have been reused
	}
	if err := removeLog(in.logFile); err != nil {
		return err
	}
	if last := len(r.inPod(in.pod)) == 1; last {
		if err := errors.Join(r.podCgroup(in.pod).destroy(ctx), remove.All(r.podLogs(in.pod))); err != nil {
			return err
		}
	}
	if err := remove.All(r.recordFile(in.id)); err != nil {
		return err
	}
	r.forget(in)
	return nil
}
