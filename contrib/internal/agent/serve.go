//go:build unix

package agent

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/podrig/podrig/contrib/prom"
	"github.com/podrig/podrig/contrib/systemd"
	"github.com/podrig/podrig/drain"
	"github.com/podrig/podrig/pleg/podrun"
)

// drainBudget is how long clients that keep polling can hold the drain.
const drainBudget = 3 * time.Second

// Serve runs an agent and its API until ctx ends. It closes the listener.
func Serve(ctx context.Context, listener net.Listener, cfg Config) error {
	defer listener.Close()
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	metrics, err := prom.New(prom.Config{})
	if err != nil {
		return err
	}
	drainer, err := drain.New(drain.Config{
		QuietPeriod: cfg.QuietPeriod, DrainTimeout: cfg.QuietPeriod + drainBudget, Logger: cfg.Logger, Hooks: metrics.Drain(),
	})
	if err != nil {
		return err
	}
	api := &gate{runtime: cfg.Runtime, opened: make(chan struct{})}

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		return withAgent(ctx, cfg, metrics, func(a *agent) error {
			api.routes = a.handler(ctx, drainer, a.publishAccess(listener.Addr()))
			close(api.opened)
			group.Go(func() error {
				systemd.Notify(ctx, a.healthy, cfg.Logger)
				return nil
			})
			return a.run(ctx)
		})
	})
	group.Go(func() error {
		err := drainer.Serve(ctx, drain.Server{HTTP: &http.Server{Handler: api, ReadHeaderTimeout: 10 * time.Second}, Listener: listener})
		// While ctx lasts, the drain followed a failure of the server, which is in err too.
		if _, busy := errors.AsType[*drain.IncompleteError](err); busy && ctx.Err() != nil {
			cfg.Logger.Warn("clients were still calling when the server stopped", "err", err)
			return nil
		}
		return err
	})
	return group.Wait()
}

// withAgent opens the runtime and the store, calls use, and closes them.
func withAgent(ctx context.Context, cfg Config, metrics *prom.Metrics, use func(*agent) error) (err error) {
	state, err := stateDir(cfg)
	if err != nil {
		return err
	}
	runtime, err := openRuntime(ctx, cfg, state, metrics)
	if errors.Is(err, context.Canceled) { // it was told to stop while it waited
		return nil
	}
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, runtime.Close()) }()
	cfg.StateDir = state
	store, err := podrun.OpenFolder(filepath.Join(state, storeFolder))
	if err != nil {
		return err
	}
	defer store.Close()
	if err := takeOver(ctx, cfg, runtime, store); err != nil {
		return err
	}
	a, err := newAgent(cfg, runtime, store, metrics)
	if err != nil {
		return err
	}
	return use(a)
}

// publishAccess saves how to ask for logs, and returns the token.
func (a *agent) publishAccess(address net.Addr) string {
	access := Access{Address: address.String(), Token: rand.Text()}
	if err := writeJSON(filepath.Join(a.StateDir, accessFile), access); err != nil {
		a.Logger.Warn("nodeagent logs will not work", "err", err) // a full disk is no reason not to start
	}
	a.Logger.Info("serving", "address", access.Address, "runtime", a.Runtime, "state", a.StateDir)
	return access.Token
}
