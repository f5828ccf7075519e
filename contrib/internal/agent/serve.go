//go:build unix

package agent

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/podrig/podrig/contrib/internal/engine"
	"github.com/podrig/podrig/contrib/internal/engine/containers"
	"github.com/podrig/podrig/contrib/internal/engine/process"
	"github.com/podrig/podrig/contrib/prom"
	"github.com/podrig/podrig/drain"
	"github.com/podrig/podrig/eviction/hoststats"
)

// ProcessRuntime is the Runtime that runs commands on the host.
const ProcessRuntime = "process"

// Options is all that Serve puts together.
type Options struct {
	Config
	Runtime      string // ProcessRuntime, or a CRI endpoint
	NoWatch      bool
	CgroupDriver containers.CgroupDriver // empty: ask the runtime
	StateDir     string
	QuietPeriod  time.Duration // of the server's drain
}

// drainBudget is how long clients that keep polling can hold the drain.
const drainBudget = 3 * time.Second

// Serve runs an agent and its API until ctx ends. It closes the listener.
func Serve(ctx context.Context, listener net.Listener, o Options) (err error) {
	defer listener.Close()
	dir, err := OpenStateDir(o.StateDir)
	if err != nil {
		return err
	}
	defer dir.Close()
	metrics, err := prom.New(prom.Config{})
	if err != nil {
		return err
	}
	eng, err := openEngine(ctx, o, dir.Path(), metrics)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, eng.Close()) }()
	a, err := New(eng, dir, metrics, o.Config)
	if err != nil {
		return err
	}
	drainer, err := drain.New(drain.Config{
		QuietPeriod: o.QuietPeriod, DrainTimeout: o.QuietPeriod + drainBudget, Logger: a.log, Hooks: a.metrics.Drain(),
	})
	if err != nil {
		return err
	}
	a.log.Info("serving", "address", listener.Addr().String(), "runtime", o.Runtime, "state", dir.Path())

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return a.Run(ctx) })
	group.Go(func() error {
		server := &http.Server{Handler: a.Handler(drainer), ReadHeaderTimeout: 10 * time.Second}
		err := drainer.Serve(ctx, drain.Server{HTTP: server, Listener: listener})
		// While ctx lasts, the drain followed a failure of the server, which is in err too.
		if _, busy := errors.AsType[*drain.IncompleteError](err); busy && ctx.Err() != nil {
			a.log.Warn("clients were still calling when the server stopped", "err", err)
			return nil
		}
		return err
	})
	return group.Wait()
}

func openEngine(ctx context.Context, o Options, stateDir string, metrics *prom.Metrics) (engine.Engine, error) {
	switch {
	case o.Runtime == ProcessRuntime:
		return process.New(ctx, filepath.Join(stateDir, "process"), process.Config{CacheAsUsed: o.CacheAsUsed, Logger: o.Logger})
	case strings.HasPrefix(o.Runtime, "unix://"):
		return containers.New(ctx, containers.Config{
			Endpoint:     o.Runtime,
			Owner:        Fingerprint(stateDir),
			NoWatch:      o.NoWatch,
			CgroupDriver: o.CgroupDriver,
			OnCall:       metrics.RuntimeOperations(),
			Host:         hoststats.Config{CacheAsUsed: o.CacheAsUsed},
			Logger:       o.Logger,
		})
	}
	return nil, fmt.Errorf("runtime %q is neither %s nor unix:///PATH", o.Runtime, ProcessRuntime)
}
