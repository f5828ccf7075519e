//go:build unix

package processes

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/podrig/podrig/contrib/internal/poddir"
	"github.com/podrig/podrig/pleg"
)

const followPeriod = 100 * time.Millisecond

// Logs writes a container's output to w, as kubectl logs shows it. options.Container may be empty
// if the pod has only one. It reads the latest instance, or with Previous the latest that has
// exited. Follow ends when the instance does. What has been rotated away is not read.
//
// The log has no times and one stream, so the options for those are refused. If there is no such
// instance, the error wraps [fs.ErrNotExist].
func (r *Runtime) Logs(ctx context.Context, pod pleg.PodID, options v1.PodLogOptions, w io.Writer) error {
	if options.Timestamps || options.SinceTime != nil || options.SinceSeconds != nil || options.Stream != nil && *options.Stream != v1.LogStreamAll {
		return fmt.Errorf("processes: a log has no times, and one stream: %w", errors.ErrUnsupported)
	}
	chosen, err := r.choose(ctx, pod, options)
	if err != nil {
		return err
	}
	path := r.LogFile(chosen.ID)
	if chosen.ID == "" { // only its log is left
		path = filepath.Join(r.state.Pod(pod).Logs(), poddir.LogFile(chosen.Name, chosen.Attempt))
	}
	file, err := os.Open(path)
	if err != nil {
		return fmt.Errorf("processes: %w", err)
	}
	defer func() { file.Close() }()
	if options.TailLines != nil {
		if err := seekTail(file, *options.TailLines); err != nil {
			return err
		}
	}
	left := int64(math.MaxInt64)
	if options.LimitBytes != nil {
		left = *options.LimitBytes
	}
	for {
		// These come before the copy, so that nothing can be written to the file after it.
		more := options.Follow && r.runs(ctx, pod, chosen.ID)
		rotated := options.Follow && replaced(file, path)
		n, err := io.Copy(w, io.LimitReader(file, left))
		if left -= n; err != nil || left <= 0 || !more && !rotated {
			return errors.Join(err, ctx.Err())
		}
		if rotated {
			file.Close()
			if file, err = os.Open(path); err != nil {
				return fmt.Errorf("processes: %w", err)
			}
			continue
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(followPeriod):
		}
	}
}

func (r *Runtime) choose(ctx context.Context, pod pleg.PodID, options v1.PodLogOptions) (pleg.ContainerStatus, error) {
	chosen := pleg.ContainerStatus{Attempt: -1}
	instances, err := r.instances(ctx, pod)
	if err != nil {
		return chosen, err
	}
	for _, c := range instances {
		if options.Container == "" && c.Name != instances[0].Name {
			return chosen, errors.New("processes: the pod has several containers; name one")
		}
		named := options.Container == "" || c.Name == options.Container
		if named && (!options.Previous || c.State == pleg.StateExited) && c.Attempt > chosen.Attempt {
			chosen = c
		}
	}
	if chosen.Name == "" {
		return chosen, fmt.Errorf("processes: container %q has no such instance: %w", options.Container, fs.ErrNotExist)
	}
	return chosen, nil
}

// instances includes those that ended with an earlier agent, of which only a log is left.
func (r *Runtime) instances(ctx context.Context, pod pleg.PodID) ([]pleg.ContainerStatus, error) {
	// The logs are listed first, so that the status has every instance among them that runs.
	logs, _ := fs.Glob(os.DirFS(r.state.Pod(pod).Logs()), "*/*.log") // it fails only for a bad pattern
	status, err := r.Inspect(ctx, pod)
	instances := status.Containers
	for _, log := range logs {
		name, file, _ := strings.Cut(log, "/")
		attempt, notOurs := strconv.Atoi(strings.TrimSuffix(file, ".log"))
		known := slices.ContainsFunc(instances, func(c pleg.ContainerStatus) bool { return c.Name == name && c.Attempt == attempt })
		if notOurs == nil && !known {
			instances = append(instances, pleg.ContainerStatus{Name: name, Attempt: attempt, State: pleg.StateExited})
		}
	}
	return instances, err
}

func (r *Runtime) runs(ctx context.Context, pod pleg.PodID, id string) bool {
	status, _ := r.Inspect(ctx, pod) // it fails only when ctx ends
	return slices.ContainsFunc(status.Containers, func(c pleg.ContainerStatus) bool { return c.ID == id && c.State == pleg.StateRunning })
}

// replaced reports whether another file is at path by now.
func replaced(file *os.File, path string) bool {
	now, err := os.Stat(path)
	opened, openedErr := file.Stat()
	return err == nil && openedErr == nil && !os.SameFile(opened, now)
}

// seekTail moves to the start of the last lines of a file.
func seekTail(file *os.File, lines int64) error {
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil || lines <= 0 {
		return err
	}
	block := make([]byte, 32<<10)
	for end := size - 1; end > 0; { // a final newline begins no line
		start := max(end-int64(len(block)), 0)
		if _, err := file.ReadAt(block[:end-start], start); err != nil {
			return err
		}
		for ; end > start; end-- {
			if block[end-start-1] != '\n' {
				continue
			}
			if lines--; lines == 0 {
				_, err := file.Seek(end, io.SeekStart)
				return err
			}
		}
	}
	_, err = file.Seek(0, io.SeekStart)
	return err
}
