//go:build unix

package process

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/prometheus/procfs"

	"github.com/podrig/podrig/internal/remove"
	"github.com/podrig/podrig/pleg"
)

// identity tells a process from every other that has had its PID, or will have.
type identity struct {
	BootID     string
	PID        int
	StartTicks uint64 // since the boot
}

// identify fails on a system that cannot adopt processes.
func identify(pid int) (identity, error) {
	pidfd, err := openPidfd(pid)
	if err != nil {
		return identity{}, err
	}
	pidfd.Close()
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return identity{}, err
	}
	p, err := procfs.NewProc(pid)
	if err != nil {
		return identity{}, err
	}
	stat, err := p.Stat()
	return identity{strings.TrimSpace(string(boot)), pid, stat.Starttime}, err
}

// adopt returns the group of a process that an earlier agent started, or nil if it is gone.
func adopt(want identity) (*group, error) {
	// The pidfd comes first. If the identity matches afterwards, the pidfd is that process's.
	pidfd, err := openPidfd(want.PID)
	if err != nil {
		return nil, unlessGone(err)
	}
	if got, err := identify(want.PID); err != nil || got != want || hasExited(pidfd) {
		pidfd.Close()
		return nil, unlessGone(err)
	}
	return &group{pid: want.PID, pidfd: pidfd}, nil
}

// unlessGone drops the errors for a PID that is free, or is now that of a thread or of
// another user's hidden process.
func unlessGone(err error) error {
	for _, gone := range []error{syscall.ESRCH, syscall.EINVAL, fs.ErrNotExist, fs.ErrPermission} {
		if errors.Is(err, gone) {
			return nil
		}
	}
	return err
}

// record is an instance on disk, as JSON. Later releases read it, so no field that is in
// it may be renamed.
type record struct {
	Pod      pleg.PodID
	Spec     Container
	Status   pleg.ContainerStatus
	LogFile  string
	Cgroup   cgroup
	Process  identity
	TermSent bool
}

const recordsFolder = "containers"

func (r *Runtime) recordFile(id string) string {
	return filepath.Join(r.dir, recordsFolder, id+".json")
}

// saveLocked records an instance for the next agent. It needs in.mu. It does not wait
// for the disk, since no process survives a loss of power.
func (r *Runtime) saveLocked(in *instance, status pleg.ContainerStatus) error {
	if !r.cfg.Adopt {
		return nil
	}
	data, err := json.Marshal(record{
		Pod: in.pod, Spec: in.spec, Status: status, LogFile: in.logFile,
		Cgroup: in.cgroup, Process: in.identity, TermSent: in.termSent,
	})
	if err != nil {
		return err
	}
	path := r.recordFile(in.id)
	if err := os.WriteFile(path+".new", data, 0o600); err != nil {
		_ = os.Remove(path + ".new")
		return err
	}
	return os.Rename(path+".new", path)
}

func (r *Runtime) saveOrWarnLocked(in *instance, status pleg.ContainerStatus) {
	if err := r.saveLocked(in, status); err != nil {
		r.cfg.Logger.Warn("cannot record a container for the next agent", "pod", in.pod, "container", in.spec.Name, "err", err)
	}
}

// readRecords returns the records from the oldest attempt to the latest, and deletes the
// files that are none.
func (r *Runtime) readRecords() ([]record, error) {
	entries, err := os.ReadDir(filepath.Join(r.dir, recordsFolder))
	if err != nil {
		return nil, err
	}
	var records []record
	for _, entry := range entries {
		path := filepath.Join(r.dir, recordsFolder, entry.Name())
		data, err := os.ReadFile(path)
		if err != nil {
			return nil, err // it may be readable later, so its process must not be killed
		}
		var rec record
		if json.Unmarshal(data, &rec) == nil && path == r.recordFile(rec.Status.ID) {
			records = append(records, rec)
			continue
		}
		r.cfg.Logger.Warn("dropping a file that is not a container's record", "file", path)
		if err := os.Remove(path); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(records, func(a, b record) int { return cmp.Compare(a.Status.Attempt, b.Status.Attempt) })
	return records, nil
}

// restore takes over what the last agent recorded, and clears away all else that it left.
func (r *Runtime) restore(ctx context.Context) error {
	records, err := r.readRecords()
	if err != nil {
		return err
	}
	for _, rec := range records {
		if err := r.restoreInstance(rec); err != nil {
			return fmt.Errorf("adopting container %q of pod %q: %w", rec.Spec.Name, rec.Pod, err)
		}
	}
	if !r.cfg.Adopt {
		if err := r.remove(ctx, r.all()); err != nil {
			return err
		}
	}
	if err := r.clearLeftovers(ctx); err != nil {
		r.cfg.Logger.Warn("cannot remove all that the last agent left", "err", err)
	}
	return nil
}

func (r *Runtime) restoreInstance(rec record) (err error) {
	in := &instance{
		id: rec.Status.ID, pod: rec.Pod, spec: rec.Spec, status: rec.Status, logFile: rec.LogFile,
		cgroup: rec.Cgroup, identity: rec.Process, termSent: rec.TermSent,
		exited: make(chan struct{}),
	}
	if in.status.State == pleg.StateRunning {
		if in.group, err = adopt(rec.Process); err != nil {
			return err
		}
		if in.group == nil {
			in.status = withExit(in.status, unknownExit) // with no FinishedAt: nobody saw it
		}
	}
	r.add(in)
	if in.group == nil {
		if rec.Status.State == pleg.StateRunning {
			r.watchLog(in.logFile).close() // rotates what it wrote with no agent
		}
		close(in.exited)
		return nil
	}
	r.supervisors.Go(func() { r.supervise(in, r.watchLog(in.logFile)) })
	return nil
}

// clearLeftovers kills the processes that belong to no running instance, and removes the
// cgroups and logs that belong to no pod.
func (r *Runtime) clearLeftovers(ctx context.Context) error {
	new(finder).killAll(func(mark string) bool {
		id, ours := strings.CutPrefix(mark, r.owner+"/")
		in := r.find(id)
		return ours && (in == nil || !in.running())
	})

	inUse := map[string]bool{}
	for _, in := range r.all() {
		inUse[r.podLogs(in.pod)] = true
		inUse[string(r.podCgroup(in.pod))] = true
		if in.running() {
			inUse[string(in.cgroup)] = true
		}
	}
	var errs []error
	for _, ofPod := range r.cgroup.children() {
		for _, c := range append(ofPod.children(), ofPod) {
			if !inUse[string(c)] {
				errs = append(errs, c.destroy(ctx))
			}
		}
	}
	entries, _ := os.ReadDir(filepath.Join(r.dir, logsFolder)) // there is none at first
	for _, entry := range entries {
		if path := filepath.Join(r.dir, logsFolder, entry.Name()); !inUse[path] {
			errs = append(errs, remove.All(path))
		}
	}
	return errors.Join(errs...)
}
