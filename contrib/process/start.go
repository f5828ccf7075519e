//go:build unix

package process

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/podrig/podrig/pleg"
)

// startErrorCode is the exit code that containerd shows for a command that cannot start.
const startErrorCode = 128

// Start starts the next instance of a container, and returns its ID. Its attempt is one
// more than that of the pod's latest instance of that name, which must have exited.
//
// If the command cannot be started, Start returns an ID along with the error. That
// instance has exited with 128 and the reason StartError, so the restart policy and its
// backoff apply as they do to a crash.
func (r *Runtime) Start(ctx context.Context, pod pleg.PodID, c Container) (id string, err error) {
	ctx, end, err := r.begin(ctx)
	if err != nil {
		return "", err
	}
	defer end()
	if id, err = r.start(ctx, pod, c); err != nil {
		err = fmt.Errorf("process: starting container %q of pod %q: %w", c.Name, pod, err)
	}
	return id, err
}

func (r *Runtime) start(ctx context.Context, pod pleg.PodID, c Container) (string, error) {
	defer r.lockPod(pod)()
	if ctx.Err() != nil {
		return "", ended(ctx)
	}
	in, err := r.newInstance(pod, c)
	if err != nil {
		return "", err
	}
	log, err := r.launch(in)
	if err != nil {
		r.failStart(in, err)
		r.add(in)
		return in.id, err
	}
	r.add(in)
	r.supervisors.Go(func() { r.supervise(in, log) })
	return in.id, nil
}

func (r *Runtime) newInstance(pod pleg.PodID, c Container) (*instance, error) {
	switch {
	case pod == "":
		return nil, errors.New("the pod's ID is required")
	case c.Name == "":
		return nil, errors.New("Container.Name is required")
	case max(len(fileName(string(pod))), len(fileName(c.Name))) > maxFileName:
		return nil, fmt.Errorf("the pod's ID or Container.Name is over %d bytes once it is escaped as in a URL", maxFileName)
	case len(c.Command) == 0:
		return nil, errors.New("Container.Command is required")
	}
	attempt := 0
	if last, ran := r.status(pod).LatestContainer(c.Name); ran {
		if last.State != pleg.StateExited {
			return nil, fmt.Errorf("attempt %d is still running", last.Attempt)
		}
		attempt = last.Attempt + 1
	}
	if c.LogDir == "" {
		c.LogDir = filepath.Join(r.podLogs(pod), fileName(c.Name))
	}
	logFile, err := filepath.Abs(filepath.Join(c.LogDir, strconv.Itoa(attempt)+".log"))
	if err != nil {
		return nil, err
	}
	c.Command, c.Env = slices.Clone(c.Command), slices.Clone(c.Env)
	id, now := rand.Text(), time.Now()
	return &instance{
		id: id, pod: pod, spec: c, logFile: logFile,
		cgroup: r.podCgroup(pod).child(id),
		exited: make(chan struct{}),
		status: pleg.ContainerStatus{
			ID: id, Name: c.Name, Attempt: attempt, Image: c.Image,
			State: pleg.StateRunning, CreatedAt: now, StartedAt: now,
		},
	}, nil
}

// launch runs the instance's command. After an error, none of it has run.
func (r *Runtime) launch(in *instance) (containerLog, error) {
	log, output, err := r.openLog(in.logFile)
	if err != nil {
		return nil, err
	}
	in.group, err = r.startGroup(in, in.spec.Command, output, func(g *group) error { return r.register(in, g) })
	output.Close()
	if err != nil {
		log.close()
		return nil, err
	}
	return log, nil
}

// register makes sure that somebody takes care of the instance if the agent dies.
func (r *Runtime) register(in *instance, g *group) (err error) {
	if err := in.cgroup.create(); err != nil {
		return err
	}
	if !r.cfg.Adopt {
		r.janitor.remember(g)
		return nil
	}
	if in.identity, err = identify(g.pid); err != nil {
		return err
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	return r.saveLocked(in, in.status)
}

// failStart turns an instance that is not yet in the Runtime into an exited one.
func (r *Runtime) failStart(in *instance, cause error) {
	_ = in.cgroup.destroy(context.Background()) // or else it goes with its pod's
	in.status.State = pleg.StateExited
	in.status.ExitCode = startErrorCode
	in.status.FinishedAt = time.Now()
	in.status.Reason, in.status.Message = "StartError", cause.Error()
	close(in.exited)
	in.mu.Lock()
	defer in.mu.Unlock()
	r.saveOrWarnLocked(in, in.status)
}

const logsFolder = "logs"

func (r *Runtime) podLogs(id pleg.PodID) string {
	return filepath.Join(r.dir, logsFolder, fileName(string(id)))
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

// adjustOOMScore does what it may: there is no score outside Linux, and only root can
// lower one.
func adjustOOMScore(pid, score int) {
	if score != 0 {
		_ = os.WriteFile(fmt.Sprintf("/proc/%d/oom_score_adj", pid), []byte(strconv.Itoa(score)), 0)
	}
}
