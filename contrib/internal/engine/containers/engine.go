// Package containers is the agent's engine over a CRI runtime. Its pods use the
// host's network, and outlive the agent.
package containers

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/podrig/podrig/contrib/cri"
	"github.com/podrig/podrig/contrib/internal/engine"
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
	Endpoint string       // unix:///PATH
	Owner    string       // marks this agent's pods; the Engine sees no others
	NoWatch  bool         // poll, and leave the event stream to others
	Logger   *slog.Logger // nil is silent
}

// Engine implements engine.Engine and pleg.Watcher.
type Engine struct {
	*cri.Runtime

	conn         *grpc.ClientConn
	client       runtimeapi.RuntimeServiceClient
	images       runtimeapi.ImageServiceClient
	owner        string
	cgroupParent string
	log          *slog.Logger
}

var _ engine.Engine = (*Engine)(nil)

// New connects to the runtime. The context bounds only that.
func New(ctx context.Context, cfg Config) (*Engine, error) {
	if cfg.Owner == "" {
		return nil, errors.New("containers: Config.Owner is empty")
	}
	if cfg.Logger == nil {
		cfg.Logger = slog.New(slog.DiscardHandler)
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	conn, err := cri.Dial(ctx, cfg.Endpoint)
	if err != nil {
		return nil, err
	}
	e := &Engine{
		conn: conn, client: runtimeapi.NewRuntimeServiceClient(conn), images: runtimeapi.NewImageServiceClient(conn),
		owner: cfg.Owner, log: cfg.Logger,
	}
	e.Runtime, err = cri.New(conn, cri.Config{Labels: map[string]string{OwnerLabel: cfg.Owner}, NoWatch: cfg.NoWatch})
	if err == nil {
		e.cgroupParent, err = cgroupParent(ctx, e.client)
	}
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return e, nil
}

// cgroupParent returns a slice if the runtime's cgroups are systemd's, which
// refuses the default path.
func cgroupParent(ctx context.Context, client runtimeapi.RuntimeServiceClient) (string, error) {
	reply, err := client.RuntimeConfig(ctx, &runtimeapi.RuntimeConfigRequest{})
	if err != nil && status.Code(err) != codes.Unimplemented {
		return "", fmt.Errorf("asking for the cgroup driver: %w", err)
	}
	if linux := reply.GetLinux(); linux != nil && linux.GetCgroupDriver() == runtimeapi.CgroupDriver_SYSTEMD {
		return "/podrig.slice", nil
	}
	return "", nil
}

// StartSandbox implements engine.Engine.
func (e *Engine) StartSandbox(ctx context.Context, s engine.Sandbox) (string, error) {
	ctx, cancel := finishing(ctx)
	defer cancel()
	reply, err := e.client.RunPodSandbox(ctx, &runtimeapi.RunPodSandboxRequest{Config: e.sandboxConfig(s)})
	if err != nil {
		return "", fmt.Errorf("starting the sandbox: %w", err)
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

// StopContainer implements engine.Engine. CRI counts in seconds, so grace is rounded up.
func (e *Engine) StopContainer(ctx context.Context, id string, grace time.Duration) error {
	grace = min(max(grace, 0), math.MaxInt32*time.Second)
	ctx, cancel := context.WithTimeout(ctx, grace+callTimeout)
	defer cancel()
	_, err := e.client.StopContainer(ctx, &runtimeapi.StopContainerRequest{ContainerId: id, Timeout: int64(math.Ceil(grace.Seconds()))})
	return unlessGone("stopping container "+id, err)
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

func unlessGone(doing string, err error) error {
	if err == nil || status.Code(err) == codes.NotFound {
		return nil
	}
	return fmt.Errorf("%s: %w", doing, err)
}

// Durable implements engine.Engine.
func (*Engine) Durable() bool { return true }

// Close implements engine.Engine. The pods run on.
func (e *Engine) Close() error { return e.conn.Close() }
