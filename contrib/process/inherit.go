//go:build unix

package process

// This file takes over a folder of the release 0af9fba. That had no supervisors: it kept a
// record in containers/ID.json, and knew a container's processes by a variable.

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/prometheus/procfs"

	"github.com/podrig/podrig/contrib/process/internal/supervisor"
	"github.com/podrig/podrig/pleg"
)

type oldRecord struct {
	Pod      pleg.PodID
	Spec     Container
	Status   pleg.ContainerStatus
	LogFile  string
	Cgroup   cgroup
	Process  identity
	TermSent bool
}

// identity tells a process from every other that has had its PID, or will have.
type identity struct {
	BootID     string
	PID        int
	StartTicks uint64 // since the boot
}

// inheritAll gives each old record a new one, and a supervisor if its command runs.
func (r *Runtime) inheritAll(entries []fs.DirEntry) error {
	for _, entry := range entries {
		id, ok := strings.CutSuffix(entry.Name(), ".json")
		if !ok || !idPattern.MatchString(id) {
			continue
		}
		var old oldRecord
		path := filepath.Join(r.dir, recordsFolder, entry.Name())
		if err := readJSON(path, &old); isTemporary(err) {
			return err
		} else if err != nil || old.Status.ID != id {
			r.cfg.Logger.Warn("ignoring a file that is not a container's record", "file", path, "err", err)
			r.killInherited(id)
			continue
		}
		if r.find(id) == nil { // or else the last agent died just before the removal
			if err := r.inherit(old); err != nil {
				return fmt.Errorf("adopting container %q of pod %q: %w", old.Spec.Name, old.Pod, err)
			}
		}
		for _, file := range []string{recordFile, stateFile, ""} {
			if err := syncFile(r.recordPath(id, file)); err != nil {
				return err
			}
		}
		if err := os.Remove(path); err != nil {
			return err
		}
	}
	return nil
}

func syncFile(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

func (r *Runtime) inherit(old oldRecord) error {
	status := old.Status
	rec := record{
		ID: status.ID, Pod: old.Pod, PodName: old.Spec.PodName, PodNamespace: old.Spec.PodNamespace,
		Name: status.Name, Attempt: status.Attempt, Image: status.Image, StartedAt: status.StartedAt,
		LogFile: old.LogFile, Cgroup: old.Cgroup, Mark: rand.Int(),
	}
	if status.State == pleg.StateRunning {
		rec.Inherited = old.Process
	}
	state := supervisor.State{Phase: supervisor.PhaseDone, Code: status.ExitCode, At: status.FinishedAt, Message: status.Message}
	if status.Reason == startError {
		state.Phase = supervisor.PhaseFailed
	}
	if status.ExitCodeUnknown || status.State == pleg.StateRunning {
		state.Code = supervisor.UnknownExit
	}
	spec, _ := r.specOf(rec, old.Spec) // its variables were checked when it started
	spec.Inherited, spec.TermSent = rec.Inherited.PID, old.TermSent

	// The pidfd comes first. If the identity matches afterwards, the pidfd is that process's.
	pidfd, err := openPidfd(rec.Inherited.PID)
	if isTemporary(err) {
		return err
	}
	defer pidfd.Close()
	if err == nil && old.Process.runs() {
		state = supervisor.State{}
	}
	_, err = r.launch(rec, state, spec, pidfd)
	return err
}

func (id identity) runs() bool {
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	p, err := procfs.NewProc(id.PID)
	if err != nil || strings.TrimSpace(string(boot)) != id.BootID {
		return false
	}
	stat, err := p.Stat()
	return err == nil && stat.Starttime == id.StartTicks && (stat.State != "Z" || stat.NumThreads > 1)
}

// inheritedID returns the ID of the old instance that a process belongs to, if any.
func (r *Runtime) inheritedID(p procfs.Proc) string {
	env, _ := p.Environ() // another user's cannot be read
	for _, entry := range env {
		if id, ok := strings.CutPrefix(entry, "PODRIG_CONTAINER="+r.owner+"/"); ok {
			return id
		}
	}
	return ""
}

func (r *Runtime) killInherited(id string) {
	killAll(func(p procfs.Proc) (bool, error) { return r.inheritedID(p) == id, syscall.Kill(p.PID, 0) })
}

// inheritedSupervisor returns the supervisor that a process would descend from today, or 0.
func (r *Runtime) inheritedSupervisor(inherited []*instance, p procfs.Proc, stat procfs.ProcStat) int {
	if len(inherited) == 0 {
		return 0
	}
	id := r.inheritedID(p)
	for _, in := range inherited {
		if in.ID == id || in.Inherited.PID == stat.Session {
			return in.supervisor
		}
	}
	return 0
}
