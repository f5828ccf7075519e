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

	"github.com/podrig/podrig/contrib/kube/manifests"
	"github.com/podrig/podrig/contrib/prom"
	"github.com/podrig/podrig/contrib/systemd"
	"github.com/podrig/podrig/drain"
	"github.com/podrig/podrig/pleg/podrun"
)

// Serve runs an agent and its API until ctx ends. It closes the listener.
func Serve(ctx context.Context, listener net.Listener, cfg Config) (err error) {
	defer listener.Close()
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	state, err := stateDir(cfg)
	if err != nil {
		return err
	}
	metrics, err := prom.New(prom.Config{})
	if err != nil {
		return err
	}
	runtime, err := openRuntime(ctx, cfg, state, metrics)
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
	watcher, err := manifests.New(filepath.Join(state, manifestsFile), cfg.Folders, manifests.Config{Check: a.check, Logger: cfg.Logger})
	if err != nil {
		return err
	}

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return a.run(ctx, watcher) })
	group.Go(func() error { return a.serve(ctx, listener) })
	group.Go(func() error {
		systemd.Notify(ctx, a.healthy, cfg.Logger)
		return nil
	})
	return group.Wait()
}

// drainBudget is how long clients that keep polling can hold the drain.
const drainBudget = 3 * time.Second

func (a *agent) serve(ctx context.Context, listener net.Listener) error {
	drainer, err := drain.New(drain.Config{
		QuietPeriod: a.QuietPeriod, DrainTimeout: a.QuietPeriod + drainBudget, Logger: a.Logger, Hooks: a.metrics.Drain(),
	})
	if err != nil {
		return err
	}
	access := Access{Address: listener.Addr().String(), Token: rand.Text()}
	if err := writeJSON(filepath.Join(a.StateDir, accessFile), access); err != nil {
		a.Logger.Warn("nodeagent logs will not work", "err", err) // a full disk is no reason not to start
	}
	a.Logger.Info("serving", "address", access.Address, "runtime", a.Runtime, "state", a.StateDir)

	server := &http.Server{Handler: a.handler(ctx, drainer, access.Token), ReadHeaderTimeout: 10 * time.Second}
	err = drainer.Serve(ctx, drain.Server{HTTP: server, Listener: listener})
	// While ctx lasts, the drain followed a failure of the server, which is in err too.
	if _, busy := errors.AsType[*drain.IncompleteError](err); busy && ctx.Err() != nil {
		a.Logger.Warn("clients were still calling when the server stopped", "err", err)
		return nil
	}
	return err
}
