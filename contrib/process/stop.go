//go:build unix

package process

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/podrig/podrig/pleg"
)

// Stop sends SIGTERM to an instance's processes and SIGKILL after grace, or only SIGKILL
// if grace is not positive. It returns once they have all exited, and each has the whole
// grace period even if the command exits first. An instance that has exited already, or
// is unknown, is no error.
//
// The command's process group gets its SIGTERM at once. A process that has left the group
// gets one soon after it has lost its parent, which until then is expected to stop it.
//
// A process gets one SIGTERM however often it is stopped, since many programs take a
// second as "exit now". The earliest deadline holds, even if ctx or the agent ends first.
func (r *Runtime) Stop(ctx context.Context, id string, grace time.Duration) error {
	ctx, end, err := r.begin(ctx)
	if err != nil {
		return err
	}
	defer end()
	if in := r.find(id); in != nil {
		return stop(ctx, []*instance{in}, grace)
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
	return stop(ctx, r.inPod(pod), grace)
}

func stop(ctx context.Context, instances []*instance, grace time.Duration) error {
	for _, in := range instances {
		in.beginStop(grace)
	}
	for _, in := range instances {
		select {
		case <-in.exited:
		case <-ctx.Done():
		}
		if in.running() {
			return fmt.Errorf("process: waiting for container %q of pod %q to exit: %w", in.Name, in.Pod, ended(ctx))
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
	if err := stop(ctx, instances, 0); err != nil {
		return err
	}
	for _, in := range instances {
		if err := r.removeExited(ctx, in); err != nil {
			return fmt.Errorf("process: removing container %q of pod %q: %w", in.Name, in.Pod, err)
		}
	}
	return nil
}

func (r *Runtime) removeExited(ctx context.Context, in *instance) error {
	defer r.lockPod(in.Pod)()
	if r.find(in.ID) == nil {
		return nil // another call came first, and the log's name may have been reused
	}
	for _, path := range logParts(in.LogFile) {
		if err := removeFile(path); err != nil {
			return err
		}
	}
	if logs := filepath.Dir(in.LogFile); logs == r.defaultLogDir(in.Pod, in.Name) {
		_ = os.Remove(logs) // each stays while it holds anything
		_ = os.Remove(filepath.Dir(logs))
	}
	if last := len(r.inPod(in.Pod)) == 1; last {
		if err := r.podCgroup(in.Pod).destroy(ctx); err != nil {
			return err
		}
	}
	if err := r.removeRecord(in.ID); err != nil {
		return err
	}
	r.forget(in)
	return nil
}
