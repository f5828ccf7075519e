package demo

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/podrig/podrig/opexec"
	"github.com/podrig/podrig/opexec/attach"
	"github.com/podrig/podrig/opexec/attach/attachtest"
	"github.com/podrig/podrig/opexec/reconcile"
)

const (
	volumeNodes = 50
	volumeDelay = 30 * time.Millisecond
)

type volumeRequest = attach.Request[struct{}]

// volumeScene attaches one volume to many nodes under each kind of lock, and
// then races them for a volume that only one may have.
func volumeScene(ctx context.Context, s *stage) error {
	s.say("One read-only volume, %d nodes, and a fake driver with a simulated delay of %v a call.", volumeNodes, volumeDelay)
	driver, err := attachtest.NewDriver[struct{}](attachtest.Config{Latency: volumeDelay})
	if err != nil {
		return err
	}
	executor, err := opexec.New(opexec.Config{})
	if err != nil {
		return err
	}
	attacher, err := attach.New(driver, attach.Config{Executor: executor})
	if err != nil {
		return err
	}
	attachOne := func(req volumeRequest) error {
		_, err := attacher.Attach(ctx, req)
		return err
	}

	serial, errs := onEveryNode("first", attach.ReadOnlyMany, func(req volumeRequest) error {
		return executor.Do(ctx, opexec.Operation{Key: opexec.Key{Volume: req.Volume}, Name: "attach", Func: func(ctx context.Context) error {
			_, err := driver.Attach(ctx, req)
			return err
		}})
	})
	if len(errs) > 0 {
		return errs[0]
	}
	s.took(serial, "locked by volume: attached to %d nodes, one at a time", len(driver.Nodes("first")))

	parallel, errs := onEveryNode("second", attach.ReadOnlyMany, attachOne)
	if len(errs) > 0 {
		return errs[0]
	}
	attached := len(driver.Nodes("second"))
	s.took(parallel, "locked by (node, volume): attached to %d nodes, %.0f times as fast", attached, float64(serial)/float64(parallel))
	if attached != volumeNodes || serial < volumeNodes*volumeDelay || parallel > serial/2 {
		return fmt.Errorf("locking by node attached %d nodes in %v, against %v by volume", attached, parallel, serial)
	}

	before := driver.Calls().Attach
	race, errs := onEveryNode("exclusive", attach.ReadWriteOnce, attachOne)
	for _, err := range errs {
		if !errors.Is(err, attach.ErrConflict) {
			return err
		}
	}
	calls := driver.Calls().Attach - before
	if calls != 1 || len(errs) != volumeNodes-1 {
		return fmt.Errorf("an exclusive volume got %d driver calls and %d refusals", calls, len(errs))
	}
	s.took(race, "all race for a ReadWriteOnce volume: %d driver call, and %d refusals like this one", calls, len(errs))
	s.say("%v", errs[0])
	return errors.Join(moveVolume(ctx, s), driver.Err())
}

// moveVolume only says where a pod wants its volume, and leaves the calls to a reconciler.
func moveVolume(ctx context.Context, s *stage) error {
	driver, err := attachtest.NewDriver[struct{}](attachtest.Config{Latency: volumeDelay})
	if err != nil {
		return err
	}
	attacher, err := attach.New(driver, attach.Config{})
	if err != nil {
		return err
	}
	volumes, err := reconcile.New(attacher, reconcile.Config{})
	if err != nil {
		return err
	}
	volumes.MarkSynced()
	defer background(ctx, volumes.Run)()

	var began time.Time
	for _, node := range []string{"node-01", "node-02"} {
		began = time.Now()
		if err := volumes.Want("db-0", volumeRequest{Volume: "db", Node: node, Mode: attach.ReadWriteOnce}); err != nil {
			return err
		}
		if _, err := volumes.Wait(ctx, "db", node); err != nil {
			return err
		}
	}
	if nodes := driver.Nodes("db"); len(nodes) != 1 {
		return fmt.Errorf("after a move, an exclusive volume is on %v", nodes)
	}
	s.took(time.Since(began), "a pod moves: its ReadWriteOnce volume is detached, and attached to the new node")
	return driver.Err()
}

// onEveryNode makes a request for each node at once, and returns the failures.
func onEveryNode(volume string, mode attach.Mode, do func(volumeRequest) error) (took time.Duration, errs []error) {
	var (
		wg sync.WaitGroup
		mu sync.Mutex
	)
	began := time.Now()
	for n := range volumeNodes {
		wg.Go(func() {
			if err := do(volumeRequest{Volume: volume, Node: fmt.Sprintf("node-%02d", n+1), Mode: mode}); err != nil {
				mu.Lock()
				defer mu.Unlock()
				errs = append(errs, err)
			}
		})
	}
	wg.Wait()
	return time.Since(began), errs
}
