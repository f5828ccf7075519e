// Package containers is the agent's engine over a CRI runtime. Its pods use the
// host's network, and outlive the agent.
package containers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/podrig/podrig/contrib/cri"
	"github.com/podrig/podrig/contrib/internal/engine"
	"github.com/podrig/podrig/eviction/hoststats"
	"github.com/podrig/podrig/pleg"
)

const (
	// OwnerLabel holds Config.Owner on all that an Engine creates.
	OwnerLabel = "podrig.owner"

	// callTimeout bounds every call but a pull, beyond any grace period.
	callTimeout = 2 * time.Minute
	// finishTimeout is how long a call that creates something outlasts its context.
	finishTimeout = 10 * time.Second
)

// Config configures an Engine.
type Config struct {
	Endpoint     string       // unix:///PATH
	Owner        string       // marks this agent's pods; the Engine sees no others
	NoWatch      bool         // poll, and leave the event stream to others
	CgroupDriver CgroupDriver // default: what the runtime says
	Cgroups      Cgroups      // default: the node's
	// OnCall, if set, is told of each call of the runtime.
	OnCall func(operation string, took time.Duration, err error)
	// Host says how to read the pods' cgroups.
	Host   hoststats.Config
	Logger *slog.Logger // nil is silent
}

// Engine implements engine.Engine and pleg.Watcher.
type Engine struct {
	*cri.Runtime
	conn     *grpc.ClientConn
	client   runtimeapi.RuntimeServiceClient
	images   runtimeapi.ImageServiceClient
	owner    string
	driver   CgroupDriver
	cgroups  Cgroups
	host     *hoststats.Observer
	imageFS  engine.ImageFS
	log      *slog.Logger
	stopping sync.WaitGroup // the goroutine of each stop

	mu    sync.Mutex       // guards stops
	stops map[string]*stop // those in progress, by container ID
}

var _ engine.Engine = (*Engine)(nil)

// New connects to the runtime. The context bounds only that.
func New(ctx context.Context, cfg Config) (*Engine, error) {
	if cfg.Owner == "" {
		return nil, errors.New("containers: Config.Owner is empty")
	}
	host, err := hoststats.New(cfg.Host)
	if err != nil {
		return nil, fmt.Errorf("reading the pods' cgroups: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	conn, err := cri.Dial(ctx, cfg.Endpoint)
	if err != nil {
		return nil, err
	}
	calls := grpc.ClientConnInterface(conn)
	if cfg.OnCall != nil {
		calls = cri.Instrument(conn, cfg.OnCall, cfg.Logger)
	}
	e := &Engine{
		conn:    conn,
		client:  runtimeapi.NewRuntimeServiceClient(calls),
		images:  runtimeapi.NewImageServiceClient(calls),
		owner:   cfg.Owner,
		driver:  cfg.CgroupDriver,
		cgroups: cmp.Or[Cgroups](cfg.Cgroups, nodeCgroups{}),
		host:    host,
		log:     cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler)),
		stops:   map[string]*stop{},
	}
	if err := e.connect(ctx, calls, cfg); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return e, nil
}

// connect learns how the runtime is set up.
func (e *Engine) connect(ctx context.Context, conn grpc.ClientConnInterface, cfg Config) (err error) {
	e.Runtime, err = cri.New(conn, cri.Config{Labels: map[string]string{OwnerLabel: cfg.Owner}, NoWatch: cfg.NoWatch})
	if err != nil {
		return err
	}
	if e.driver == "" {
		if e.driver, err = detectCgroupDriver(ctx, e.client); err != nil {
			return fmt.Errorf("asking for the cgroup driver: %w", err)
		}
	}
	if e.imageFS, err = findImageFS(ctx, e.images); err != nil {
		return fmt.Errorf("asking for the image filesystem: %w", err)
	}
	e.log.Info("connected to the runtime", "cgroupDriver", e.driver, "imageFS", e.imageFS.Path)
	return nil
}

// StartSandbox implements engine.Engine.
func (e *Engine) StartSandbox(ctx context.Context, s engine.Sandbox) (string, error) {
	config := e.sandboxConfig(s)
	// The runtime makes the cgroup too, so an agent that may not can still run pods.
	if err := e.cgroups.Create(config.GetLinux().GetCgroupParent(), podCPUShares(s.Pod)); err != nil {
		e.log.Warn("cannot set a pod's share of the CPU", "pod", s.Pod.Name, "err", err)
	}
	ctx, cancel := finishing(ctx)
	defer cancel()
	reply, err := e.client.RunPodSandbox(ctx, &runtimeapi.RunPodSandboxRequest{Config: config})
	if err != nil {
		return "", fmt.Errorf("starting the sandbox with the %s cgroup driver: %w", e.driver, err)
	}
	return reply.GetPodSandboxId(), nil
}

// StartContainer implements engine.Engine.
func (e *Engine) StartContainer(ctx context.Context, c engine.Container) error {
	sandbox := e.sandboxConfig(c.Sandbox)
	image, err := e.ensureImage(ctx, c.Spec, sandbox)
	if err != nil {
		return err
	}
	ctx, cancel := finishing(ctx)
	defer cancel()
	created, err := e.client.CreateContainer(ctx, &runtimeapi.CreateContainerRequest{
		PodSandboxId: c.SandboxID, SandboxConfig: sandbox, Config: e.containerConfig(c, image),
	})
	if err != nil {
		return &engine.StartError{Reason: "CreateContainerError", Err: err}
	}
	if _, err := e.client.StartContainer(ctx, &runtimeapi.StartContainerRequest{ContainerId: created.GetContainerId()}); err != nil {
		return &engine.StartError{Reason: "RunContainerError", Err: err}
	}
	return nil
}

// finishing returns the context for a call that creates something. The runtime
// works on after a cancelled call has returned, so what it made could appear
// after the agent has looked and found nothing to remove.
func finishing(ctx context.Context) (context.Context, context.CancelFunc) {
	if ctx.Err() != nil {
		return ctx, func() {}
	}
	detached, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
	stop := context.AfterFunc(ctx, func() {
		select {
		case <-detached.Done():
		case <-time.After(finishTimeout):
			cancel()
		}
	})
	return detached, func() { stop(); cancel() }
}

// RemoveContainer implements engine.Engine.
func (e *Engine) RemoveContainer(ctx context.Context, id string) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_, err := e.client.RemoveContainer(ctx, &runtimeapi.RemoveContainerRequest{ContainerId: id})
	return unlessGone("removing container "+id, err)
}

// RemoveSandbox implements engine.Engine.
func (e *Engine) RemoveSandbox(ctx context.Context, id string) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_, err := e.client.StopPodSandbox(ctx, &runtimeapi.StopPodSandboxRequest{PodSandboxId: id})
	if err := unlessGone("stopping sandbox "+id, err); err != nil {
		return err
	}
	_, err = e.client.RemovePodSandbox(ctx, &runtimeapi.RemovePodSandboxRequest{PodSandboxId: id})
	return unlessGone("removing sandbox "+id, err)
}

// RemovePod implements engine.Engine.
func (e *Engine) RemovePod(ctx context.Context, pod pleg.PodStatus) error {
	removed := map[string]bool{}
	for _, s := range pod.Sandboxes {
		if err := e.RemoveSandbox(ctx, s.ID); err != nil {
			return err
		}
		removed[s.ID] = true
	}
	for _, c := range pod.Containers {
		if removed[c.SandboxID] {
			continue
		}
		if err := e.RemoveContainer(ctx, c.ID); err != nil {
			return err
		}
	}
	if err := e.cgroups.Remove(e.podCgroup(pod.ID)); err != nil {
		e.log.Warn("cannot remove a pod's cgroup", "pod", pod.Name, "err", err)
	}
	return nil
}

func unlessGone(doing string, err error) error {
	if err == nil || status.Code(err) == codes.NotFound {
		return nil
	}
	return fmt.Errorf("%s: %w", doing, err)
}

// Durable implements engine.Engine.
func (*Engine) Durable() bool { return true }

// Close implements engine.Engine. The pods run on.
func (e *Engine) Close() error {
	defer e.stopping.Wait()
	return e.conn.Close()
}
