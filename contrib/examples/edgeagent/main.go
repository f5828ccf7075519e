//go:build linux

// Edgeagent is an example of an agent that runs processes for a control plane. It
// restarts and probes them, evicts them under pressure, and reports how they are.
//
//	edgeagent -server http://127.0.0.1:8080 -state /tmp/edge -eviction-hard 'memory.available<200Mi'
//
// It polls GET /pods for a JSON array of podrun's pods, and sends each change of status to
// POST /status, as a podrun.Report:
//
//	[{"id": "web", "containers": [{"name": "main",
//		"spec": {"command": ["python3", "-m", "http.server", "8000"]},
//		"readiness": {"http": "http://127.0.0.1:8000"}}]}]
//	{"pod": {"id": "web", ...}, "status": {"phase": "Running", "conditions": [...], "containers": [...]}}
//
// Without the control plane it carries on with the pods that it last got, even
// across a restart. If it is killed, its processes keep running and the next agent
// adopts them. On SIGTERM it ends them, the critical ones last. An evicted or refused
// pod waits, and runs when there is room. A finished job runs again only if its version changes.
//
// Whoever answers at -server can run any command as the agent's user. A real agent
// would authenticate it.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"os/signal"
	"syscall"
	"time"

	"github.com/podrig/podrig/contrib/process"
	"github.com/podrig/podrig/pleg/podrun"
)

type spec = process.Container

var (
	server = flag.String("server", "http://127.0.0.1:8080", "the control plane's URL")
	state  = flag.String("state", "edgeagent-state", "the folder for records and logs")
	period = flag.Duration("period", 10*time.Second, "the period of polls, and the time that each may take")
)

func main() {
	cfg := podrun.Config[spec]{Report: report, Logger: slog.Default()}
	cfg.Eviction.Settings.AddFlags(flag.CommandLine)
	if flag.Parse(); *period <= 0 || *state == "" {
		log.Fatal("-period has to be positive, and -state a folder")
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	runtime, err1 := process.Open(ctx, *state+"/runtime", process.Config{Adopt: true, Logger: cfg.Logger})
	store, err2 := podrun.OpenFolder(*state + "/store")
	if err := errors.Join(err1, err2); err != nil {
		log.Fatal(err)
	}
	if err := errors.Join(run(ctx, runtime, store, cfg, list), runtime.Close()); err != nil {
		log.Fatal(err)
	}
}

// run keeps the listed pods running until ctx ends, and then shuts them down.
func run(ctx context.Context, runtime podrun.Runtime[spec], store podrun.Store, cfg podrun.Config[spec],
	list func(context.Context) ([]podrun.Pod[spec], error)) error {
	pods, err := podrun.New(runtime, store, cfg)
	if err != nil {
		return err
	}
	// A shutdown needs Run, so that outlives ctx.
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	ended := make(chan error)
	go func() { ended <- pods.Run(running) }()
	for ctx.Err() == nil {
		round, cancel := context.WithTimeout(ctx, *period)
		if wanted, err := list(round); err != nil {
			cfg.Logger.Warn("cannot get the pods", "err", err)
		} else if err := pods.Replace(wanted...); err != nil {
			cfg.Logger.Warn("some pods cannot run", "err", err)
		}
		<-round.Done()
		cancel()
	}
	stopping, cancel := context.WithTimeout(running, 2*time.Minute)
	defer cancel()
	err = pods.Shutdown(stopping)
	stop()
	return errors.Join(err, <-ended)
}

func list(ctx context.Context) (pods []podrun.Pod[spec], err error) {
	if err = request(ctx, http.MethodGet, "/pods", nil, &pods); err == nil && pods == nil {
		err = errors.New("the answer is null") // only an empty array ends every pod
	}
	return pods, err
}

func report(ctx context.Context, r podrun.Report[spec]) error {
	body, _ := json.Marshal(r) // the Runner has stored it as JSON already
	return request(ctx, http.MethodPost, "/status", body, nil)
}

func request(ctx context.Context, method, path string, body []byte, answer *[]podrun.Pod[spec]) error {
	req, err := http.NewRequestWithContext(ctx, method, *server+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("%s %s: %s", method, path, response.Status)
	}
	if answer == nil {
		return nil
	}
	decoder := json.NewDecoder(http.MaxBytesReader(nil, response.Body, 16<<20))
	decoder.DisallowUnknownFields() // a misspelt probe must not pass for none
	return decoder.Decode(answer)
}
