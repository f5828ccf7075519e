// Miniagent is a small node agent that uses all of podrig's packages. It takes
// some pods through their lives on a machine in memory, and prints what happened.
//
// The agent is in agent.go, pods.go and rollout.go, and the machine in fakes.go.
// The tests show how to test and fuzz an agent of your own.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"github.com/benbjohnson/clock"
	"golang.org/x/sync/errgroup"

	"github.com/podrig/podrig/pleg/plegtest"
	"github.com/podrig/podrig/startupmonitor"
)

func main() {
	if err := run(os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(out io.Writer) error {
	w, err := newWorld(clock.New(), 10*time.Millisecond, plegtest.FaultConfig{})
	if err != nil {
		return err
	}
	ctx, stop := context.WithTimeout(context.Background(), time.Minute) //nolint:forbidigo // the program runs in real time
	defer stop()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return w.agent.run(ctx) })
	group.Go(func() error {
		defer stop()
		return w.play(ctx, out)
	})
	return errors.Join(group.Wait(), w.machine.Err())
}

// play prints each scene once the agent has done its part in it.
func (w world) play(ctx context.Context, out io.Writer) error {
	etcd := newStaticPod(w.agent)
	rollOut := func(image string, want startupmonitor.Outcome) error {
		result, err := etcd.rollOut(ctx, image)
		if err == nil && result.Outcome != want {
			return fmt.Errorf("the outcome is %s", result.Outcome)
		}
		return err
	}
	scenes := []struct {
		story string
		play  func() error
	}{
		{"web is created, gets its volume and starts", func() error {
			w.api.Set("web", spec{Name: "web", Image: "web:1", Probed: true})
			return w.api.await(ctx, "web", "web:1 running, attempt 0")
		}},
		{"web crashes and is restarted", func() error {
			w.machine.crash("web")
			return w.api.await(ctx, "web", "web:1 running, attempt 1")
		}},
		{"web stops answering its liveness probe, and is restarted after a backoff", func() error {
			w.machine.freeze("web")
			return w.api.await(ctx, "web", "web:1 running, attempt 2")
		}},
		{"web's image is changed, and its container is replaced", func() error {
			w.api.Set("web", spec{Name: "web", Image: "web:2", Probed: true})
			return w.api.await(ctx, "web", "web:2 running, attempt 0")
		}},
		{"revision 1 of the static pod etcd is promoted", func() error {
			return rollOut("etcd:1", startupmonitor.OutcomePromoted)
		}},
		{"revision 2 crashes, and revision 1 comes back", func() error {
			if err := rollOut(brokenImage, startupmonitor.OutcomeFellBack); err != nil {
				return err
			}
			return errors.Join(w.api.await(ctx, "etcd-2", "gone"), w.api.await(ctx, "etcd-1", "etcd:1 running, attempt 0"))
		}},
		{"etcd leaks memory; it is static, so web is evicted", func() error {
			w.machine.leak("etcd-1")
			return errors.Join(w.api.await(ctx, "web", "gone"), w.api.await(ctx, "etcd-1", "etcd:1 running, attempt 0"))
		}},
		{"the agent drains", func() error { return w.agent.drainer.Shutdown(ctx) }},
	}
	for _, scene := range scenes {
		if err := scene.play(); err != nil {
			return fmt.Errorf("%s: %w", scene.story, err)
		}
		fmt.Fprintln(out, scene.story)
	}
	return nil
}
