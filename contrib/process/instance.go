//go:build unix

package process

import (
	"context"
	"sync"
	"syscall"
	"time"

	"github.com/podrig/podrig/pleg"
)

// instance is one run of a container.
type instance struct {
	// These do not change once the instance is in the Runtime.
	id       string
	pod      pleg.PodID
	spec     Container
	logFile  string
	cgroup   cgroup
	identity identity      // only with Adopt
	group    *group        // nil if the command never ran under this agent
	exited   chan struct{} // closed once status says so

	status pleg.ContainerStatus // guarded by Runtime.mu

	// mu guards the fields below, and the instance's record on disk.
	mu       sync.Mutex
	termSent bool
	killAt   time.Time
	killer   *time.Timer // sends SIGKILL at killAt; nil before the first Stop
}

func (in *instance) running() bool {
	select {
	case <-in.exited:
		return false
	default:
		return true
	}
}

// mark is the value of markVariable in all that the instance starts.
func (r *Runtime) mark(in *instance) string { return r.owner + "/" + in.id }

// supervise publishes the instance's exit once all of it has been killed and its log is
// whole. Only a cgroup lets it wait until the killed processes have freed their ports.
func (r *Runtime) supervise(in *instance, log containerLog) {
	code, err := in.group.wait()
	if err != nil { // abandoned, for the next agent to adopt
		log.close()
		return
	}
	finished := time.Now()
	r.janitor.forget(in.group)
	if in.cgroup == noCgroup {
		r.sweeper.kill(r.mark(in))
	} else if err := in.cgroup.destroy(context.Background()); err != nil {
		r.cfg.Logger.Warn("cannot remove a container's cgroup", "pod", in.pod, "container", in.spec.Name, "err", err)
	}
	log.close()

	in.mu.Lock()
	defer in.mu.Unlock()
	if in.killer != nil {
		in.killer.Stop()
	}
	status := withExit(r.statusOf(in), code)
	status.FinishedAt = finished
	r.saveOrWarnLocked(in, status)
	r.change(in.pod, func(*pod) { in.status = status })
	close(in.exited)
}

// withExit uses the reasons that containerd gives.
func withExit(status pleg.ContainerStatus, code int) pleg.ContainerStatus {
	status.State = pleg.StateExited
	switch code {
	case unknownExit:
		status.ExitCodeUnknown, status.Reason = true, "Unknown"
	case 0:
		status.Reason = "Completed"
	default:
		status.ExitCode, status.Reason = code, "Error"
	}
	return status
}

// beginStop sends SIGTERM unless that has been done, and brings SIGKILL forward to the
// end of grace.
func (r *Runtime) beginStop(in *instance, grace time.Duration) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if !in.running() {
		return
	}
	if grace > 0 && !in.termSent {
		in.termSent = true
		in.group.signal(syscall.SIGTERM)
		r.saveOrWarnLocked(in, r.statusOf(in))
	}
	killAt := time.Now().Add(grace)
	switch {
	case in.killer == nil:
		in.killAt = killAt
		in.killer = time.AfterFunc(grace, func() { in.group.signal(syscall.SIGKILL) })
	case killAt.Before(in.killAt):
		in.killAt = killAt
		in.killer.Reset(grace)
	}
}

// abandon ends the supervision of an instance, and leaves it running.
func (in *instance) abandon() {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.killer != nil {
		in.killer.Stop()
	}
	if in.running() {
		in.group.abandon()
	}
}
