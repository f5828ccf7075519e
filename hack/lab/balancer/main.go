//go:build linux

// Command balancer restarts three backends behind HAProxy, under load, and
// compares ways to stop them: the calls that failed, and how long each drain took.
// It fails if podrig fails a call, or drains for longer than the quiet period, the
// balancer's detection time and a second. Everything stays on loopback.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
)

func main() {
	runBackendIfAsked()

	var base scenario
	flag.IntVar(&base.Rounds, "rounds", 20, "rolling restarts, each of all three backends")
	flag.DurationVar(&base.Quiet, "quiet", time.Second, "the quiet period")
	flag.DurationVar(&base.Grace, "grace", 4*time.Second, "from SIGTERM to SIGKILL")
	flag.BoolVar(&base.Redispatch, "redispatch", false, "let HAProxy take a refused connection to another backend")
	only := flag.String("only", "", "run only the rows that contain this, such as gRPC or podrig")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := compare(ctx, scenarios(base, *only))
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func scenarios(base scenario, only string) (all []scenario) {
	for _, base.Protocol = range protocols {
		for _, base.Method = range []method{podrig, podrigPreStop, gracefulStop, knative} {
			exists := base.Protocol != rawTCP || base.Method != knative
			if exists && strings.Contains(base.String(), only) {
				all = append(all, base)
			}
		}
	}
	return all
}

// compare runs the scenarios side by side, each with its own HAProxy, and prints a table.
func compare(ctx context.Context, all []scenario) error {
	if len(all) == 0 || all[0].Rounds < 1 {
		return errors.New("nothing to run: check -only and -rounds")
	}
	results := make([]result, len(all))
	group, ctx := errgroup.WithContext(ctx)
	for i, s := range all {
		group.Go(func() (err error) {
			if results[i], err = s.run(ctx); err != nil {
				return fmt.Errorf("%v: %w", s, err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}

	var faults []error
	fmt.Println("| Protocol | Stopped by | Calls | Failed | Median drain | Longest | Killed |\n|---|---|---|---|---|---|---|")
	for i, s := range all {
		r := results[i]
		slices.Sort(r.drains)
		median, longest := r.drains[len(r.drains)/2], slices.Max(r.drains)
		fmt.Printf("| %s | %s | %d | %d | %.2f s | %.2f s | %d of %d |\n",
			s.Protocol, s.Method, r.calls, len(r.failures), median.Seconds(), longest.Seconds(), r.killed, len(r.drains))
		if s.Method != podrig && s.Method != podrigPreStop {
			continue
		}
		if len(r.failures) > 0 {
			faults = append(faults, fmt.Errorf("%v: %d calls failed, the first with: %w", s, len(r.failures), r.failures[0]))
		}
		if limit := s.Quiet + detectionTime + time.Second; longest > limit {
			faults = append(faults, fmt.Errorf("%v: a drain took %v, which is over %v", s, longest, limit))
		}
	}
	return errors.Join(faults...)
}
