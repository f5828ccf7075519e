//go:build unix

package process

import (
	"context"
	"errors"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"github.com/podrig/podrig/contrib/process/internal/supervisor"
	"github.com/podrig/podrig/pleg"
)

// instance is one run of a container. Only status changes once it is in the Runtime.
type instance struct {
	record
	conn       net.Conn      // to its supervisor; nil if it never ran under this agent
	supervisor int           // the PID
	exited     chan struct{} // closed once status says so

	status pleg.ContainerStatus // guarded by Runtime.mu
}

func newInstance(rec record) *instance {
	return &instance{record: rec, exited: make(chan struct{}), status: pleg.ContainerStatus{
		ID: rec.ID, Name: rec.Name, Attempt: rec.Attempt, Version: rec.Version, Image: rec.Image,
		State: pleg.StateRunning, CreatedAt: rec.StartedAt, StartedAt: rec.StartedAt,
	}}
}

func (in *instance) running() bool {
	select {
	case <-in.exited:
		return false
	default:
		return true
	}
}

// answerTimeout is for a supervisor that is frozen. On a busy machine one may be slow.
const answerTimeout = time.Minute

// attach sends a connection's first message, and keeps the connection if the command runs.
func (in *instance) attach(conn net.Conn, first supervisor.Message) error {
	_ = conn.SetDeadline(time.Now().Add(answerTimeout))
	var answer supervisor.Message
	err := supervisor.Send(conn, first...)
	if err == nil {
		answer, err = supervisor.Receive(conn)
	}
	if err != nil {
		conn.Close()
		return err
	}
	in.conn, in.supervisor = conn, int(answer.Int(1))
	_ = conn.SetDeadline(time.Time{})
	return nil
}

// track adds an instance to the Runtime, unless its command has certainly never run.
func (r *Runtime) track(in *instance) bool {
	if in.conn != nil {
		r.add(in)
		r.watches.Go(func() { r.watch(in) })
		return true
	}
	state := r.settle(in.record, time.Time{})
	if state.Phase == supervisor.PhaseNew {
		return false
	}
	in.status = withExit(in.status, state)
	close(in.exited)
	r.add(in)
	return true
}

// watch publishes the exit when the supervisor ends.
func (r *Runtime) watch(in *instance) {
	defer in.conn.Close()
	for {
		m, err := supervisor.Receive(in.conn)
		if errors.Is(err, net.ErrClosed) {
			return // Close has left it to the next agent
		}
		if err != nil {
			break
		}
		r.cfg.Logger.Warn("cannot keep a container's log", "pod", in.Pod, "container", in.Name, "err", m.Arg(1))
	}
	_, _ = syscall.Wait4(in.supervisor, nil, 0, nil) // fails if another process started it
	state := r.settle(in.record, time.Now())
	r.change(in.Pod, func(*pod) { in.status = withExit(in.status, state) })
	close(in.exited)
}

// settle does what an ended supervisor has left undone, and returns the instance's last
// state. seen is when it ended, if that is known.
func (r *Runtime) settle(rec record, seen time.Time) supervisor.State {
	// If the file is missing, its methods fail and the state is that of a damaged one.
	file, _ := os.OpenFile(r.recordPath(rec.ID, stateFile), os.O_RDWR, 0)
	defer file.Close()
	state := supervisor.ReadState(file)
	if err := rec.Cgroup.destroy(context.Background()); err != nil {
		r.cfg.Logger.Warn("cannot remove a container's cgroup", "pod", rec.Pod, "container", rec.Name, "err", err)
	}
	if state.Phase == supervisor.PhaseStarted {
		state.At = seen
	}
	if state.Phase == supervisor.PhaseStarted || state.Phase == supervisor.PhaseExited {
		killAll(func(p procfs.Proc) (bool, error) { return supervisor.HasMark(p.PID, rec.Mark) })
		state.Phase = supervisor.PhaseDone
		state.Message = "its supervisor was killed or the machine stopped, so the log may lack its end"
		_ = state.Write(file) // or else the next Open does this again
	}
	if rec.Inherited.PID != 0 && state.Phase == supervisor.PhaseDone {
		if rec.Inherited.runs() {
			_ = syscall.Kill(-rec.Inherited.PID, syscall.SIGKILL)
		}
		r.killInherited(rec.ID)
	}
	return state
}

// killAll kills the processes that match, with their groups. One of them may fork and exit
// between the listing and its turn, so it goes on until a look finds nothing new.
func killAll(match func(procfs.Proc) (bool, error)) {
	errMore := errors.New("there may be more")
	harmless := map[int]bool{} // zombies that are not ours to reap
	_ = retry(context.Background(), errMore, func() (result error) {
		procs, _ := procfs.AllProcs() // only Linux has them
		for _, p := range procs {
			ours, err := match(p)
			if errors.Is(err, syscall.ESRCH) || errors.Is(err, os.ErrNotExist) {
				result = errMore
			}
			if !ours {
				continue
			}
			if !harmless[p.PID] {
				result = errMore
			}
			if stat, err := p.Stat(); err == nil && stat.PGRP > 1 && stat.PGRP != syscall.Getpgrp() {
				_ = syscall.Kill(-stat.PGRP, syscall.SIGKILL)
				harmless[p.PID] = stat.State == "Z" && stat.NumThreads == 1
			}
			_, _ = syscall.Wait4(p.PID, nil, syscall.WNOHANG, nil) // an agent that is PID 1 inherits it
		}
		return result
	})
}

// startError and its exit code are what containerd shows for a command that cannot start.
const (
	startError     = "StartError"
	startErrorCode = 128
)

// withExit uses the reasons that containerd gives.
func withExit(status pleg.ContainerStatus, state supervisor.State) pleg.ContainerStatus {
	status.State, status.FinishedAt, status.Message = pleg.StateExited, state.At, state.Message
	switch {
	case state.Phase == supervisor.PhaseFailed:
		status.ExitCode, status.Reason = startErrorCode, startError
	case state.Code == supervisor.UnknownExit:
		status.ExitCodeUnknown, status.Reason = true, "Unknown"
	case state.Code == 0:
		status.Reason = "Completed"
	default:
		status.ExitCode, status.Reason = state.Code, "Error"
	}
	return status
}

// beginStop hands a deadline to the supervisor. If that fails, the supervisor has ended or
// is frozen, and the wait for the exit tells which.
func (in *instance) beginStop(grace time.Duration) {
	if in.running() {
		_ = in.conn.SetWriteDeadline(time.Now().Add(patience))
		_ = supervisor.Send(in.conn, supervisor.Stop, supervisor.Number(grace))
	}
}
