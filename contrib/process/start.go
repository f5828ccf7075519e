//go:build unix

package process

import (
	"cmp"
	"context"
	cryptorand "crypto/rand"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/podrig/podrig/contrib/process/internal/supervisor"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/podrun"
)

// Start starts the next instance of a container, and returns its ID. Its attempt is one
// more than that of the pod's latest instance of that name, which must have exited.
//
// If the command cannot be started, Start returns an ID along with the error. That
// instance has exited with 128 and the reason StartError, so the restart policy and its
// backoff apply as they do to a crash.
func (r *Runtime) Start(ctx context.Context, pod pleg.PodID, c Container) (id string, err error) {
	return r.StartContainer(ctx, podrun.Instance[Container]{
		Pod:  podrun.Pod[Container]{ID: pod},
		Name: c.Name, Attempt: nextAttempt, Spec: c,
	})
}

// nextAttempt leaves the numbering to the Runtime.
const nextAttempt = -1

// StartContainer is [Runtime.Start] for package podrun, which names and numbers the
// instances itself. If that attempt exists already, it returns its ID.
func (r *Runtime) StartContainer(ctx context.Context, c podrun.Instance[Container]) (id string, err error) {
	ctx, end, err := r.begin(ctx)
	if err != nil {
		return "", err
	}
	defer end()
	if id, err = r.start(ctx, c); err != nil {
		err = fmt.Errorf("process: starting container %q of pod %q: %w", c.Name, c.Pod.ID, err)
	}
	return id, err
}

func (r *Runtime) start(ctx context.Context, c podrun.Instance[Container]) (string, error) {
	defer r.lockPod(c.Pod.ID)()
	if err := cmp.Or(ended(ctx), check(c.Pod.ID, c.Name, c.Spec)); err != nil {
		return "", err
	}
	attempt := max(c.Attempt, 0)
	for _, other := range r.status(c.Pod.ID).Containers {
		switch {
		case other.Name != c.Name:
		case other.Attempt == c.Attempt:
			return other.ID, nil
		case other.State != pleg.StateExited:
			return "", fmt.Errorf("attempt %d is still running", other.Attempt)
		case c.Attempt == nextAttempt:
			attempt = max(attempt, other.Attempt+1)
		}
	}
	logDir, err := filepath.Abs(cmp.Or(c.Spec.LogDir, r.defaultLogDir(c.Pod.ID, c.Name)))
	if err != nil {
		return "", err
	}
	id := cryptorand.Text()
	rec := record{
		ID: id, Pod: c.Pod.ID, PodName: cmp.Or(c.Spec.PodName, c.Pod.Name), PodNamespace: cmp.Or(c.Spec.PodNamespace, c.Pod.Namespace),
		Name: c.Name, Attempt: attempt, Version: c.Version, Image: c.Spec.Image, StartedAt: time.Now(),
		LogFile: filepath.Join(logDir, strconv.Itoa(attempt)+".log"),
		Cgroup:  r.podCgroup(c.Pod.ID).child(id), Mark: rand.Int(),
	}
	spec, err := r.specOf(rec, c.Spec)
	state := supervisor.State{}
	if err != nil {
		state = supervisor.State{Phase: supervisor.PhaseFailed, At: time.Now(), Message: err.Error()}
	}
	in, err := r.launch(rec, state, spec)
	if err != nil {
		return "", err
	}
	if in.conn == nil && in.status.Reason == startError {
		return in.ID, errors.New(in.status.Message)
	}
	return in.ID, nil
}

// Validate implements [podrun.Validator].
func (r *Runtime) Validate(pod podrun.Pod[Container]) error {
	var errs []error
	for _, c := range pod.Containers {
		if err := check(pod.ID, c.Name, c.Spec); err != nil {
			errs = append(errs, fmt.Errorf("container %q: %w", c.Name, err))
		}
	}
	return errors.Join(errs...)
}

func check(pod pleg.PodID, name string, c Container) error {
	switch {
	case pod == "":
		return errors.New("the pod's ID is required")
	case name == "":
		return errors.New("Container.Name is required")
	case max(len(fileName(string(pod))), len(fileName(name))) > maxFileName:
		return fmt.Errorf("the pod's ID or Container.Name is over %d bytes once it is escaped as in a URL", maxFileName)
	case len(c.Command) == 0:
		return errors.New("Container.Command is required")
	}
	return nil
}

// defaultPath is for an agent that has no PATH to pass on.
const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

func (r *Runtime) specOf(rec record, c Container) (supervisor.Spec, error) {
	dir, err := filepath.Abs(cmp.Or(c.Dir, "/"))
	spec := supervisor.Spec{
		Command: c.Command, Dir: dir, OOMScoreAdj: c.OOMScoreAdj,
		Cgroup: string(rec.Cgroup), Mark: rec.Mark, Outlive: r.cfg.Adopt,
		LogDir: filepath.Dir(rec.LogFile), LogFile: rec.LogFile, MaxLogBytes: r.cfg.MaxLogBytes, MaxLogFiles: r.cfg.MaxLogFiles,
	}
	values := map[string]string{"PATH": cmp.Or(os.Getenv("PATH"), defaultPath), "PWD": dir}
	for i, entry := range c.Env {
		name, value, ok := strings.Cut(entry, "=")
		if !ok || name == "" {
			return spec, fmt.Errorf("Container.Env[%d] is not NAME=value", i) // its text may be a secret
		}
		values[name] = value
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		spec.Env = append(spec.Env, name+"="+values[name])
	}
	for _, folder := range filepath.SplitList(values["PATH"]) {
		spec.Search = append(spec.Search, cmp.Or(folder, "."))
	}
	return spec, err
}

// launch records an instance, starts its supervisor if its state is new, and adds it to the
// Runtime. After an error nothing has run, and there is no record.
func (r *Runtime) launch(rec record, state supervisor.State, spec supervisor.Spec, files ...*os.File) (*instance, error) {
	in := newInstance(rec)
	stateFile, err := r.writeRecord(rec, state)
	if err != nil {
		return nil, errors.Join(err, r.removeRecord(rec.ID))
	}
	defer stateFile.Close()
	if state.Phase == supervisor.PhaseNew {
		err = r.startSupervisor(in, spec, append([]*os.File{stateFile}, files...))
	}
	if !r.track(in) {
		return nil, errors.Join(err, r.removeRecord(rec.ID))
	}
	return in, nil
}

// startSupervisor returns once the command runs. After an error the supervisor has ended.
func (r *Runtime) startSupervisor(in *instance, spec supervisor.Spec, files []*os.File) error {
	if err := in.Cgroup.create(); err != nil {
		return err
	}
	listener, err := r.listen(in.ID)
	if err != nil {
		return err
	}
	defer listener.Close()
	conn, err := r.dial(in.ID)
	if err != nil {
		return err
	}
	cmd := &exec.Cmd{
		Path: ownProgram(), Args: []string{supervisor.Name}, Dir: "/",
		// These keep its threads few and its heap small. A collection that runs beside the
		// program lets the heap grow by a further MiB.
		Env:         append(os.Environ(), "GOMAXPROCS=1", "GOGC=10", "GODEBUG=gcstoptheworld=2,disablethp=1"),
		ExtraFiles:  append([]*os.File{listener}, files...),
		SysProcAttr: &syscall.SysProcAttr{Setsid: true}, // out of reach of the terminal's Ctrl-C
	}
	if err := cmd.Start(); err != nil {
		conn.Close()
		return fmt.Errorf("starting its supervisor: %w", err)
	}
	listener.Close() // or else conn would not end if the supervisor died before accepting it
	if err = in.attach(conn, spec.Message()); err == nil {
		_ = cmd.Process.Release() // watch reaps it
		return nil
	}
	_ = cmd.Process.Kill()
	_ = cmd.Wait()
	if cmd.ProcessState.ExitCode() == supervisor.ExitPrivileged {
		return errors.New("a program that is setuid, setgid or unreadable cannot be its own supervisor")
	}
	return fmt.Errorf("its supervisor ended with %v: %w", cmd.ProcessState, err)
}

func (r *Runtime) defaultLogDir(pod pleg.PodID, container string) string {
	return filepath.Join(r.dir, "logs", fileName(string(pod)), fileName(container))
}

func (r *Runtime) podCgroup(id pleg.PodID) cgroup {
	return r.cgroup.child("pod-" + fileName(string(id)))
}

// maxFileName leaves room for a prefix within the 255 bytes that filesystems allow.
const maxFileName = 250

// fileName turns any text into one element of a path, and no two texts into the same.
func fileName(text string) string {
	name := url.PathEscape(text)
	if rest, dotted := strings.CutPrefix(name, "."); dotted {
		return "%2E" + rest
	}
	return name
}
