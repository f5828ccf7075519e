package sim

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing/synctest"
	"time"

	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/workqueue/lifecycle"
)

// await reports v unless, within settleLimit, there is a moment at which all
// checks pass.
func (n *node) await(v violation, checks ...func() error) {
	for deadline := n.run.clock.elapsed() + settleLimit; ; n.run.sleep(context.Background(), 3*time.Second) {
		synctest.Wait()
		var err error
		for i := 0; i < len(checks) && err == nil; i++ {
			err = checks[i]()
		}
		if err == nil {
			return
		}
		if n.run.clock.elapsed() > deadline {
			n.run.violate(v, "%v", err)
			return
		}
	}
}

// unsettled says how the machine, the caches, the ledger or the volumes differ
// from what the cluster wants.
func (n *node) unsettled() error {
	a, wanted := n.agent(), n.cluster.pods()
	if !a.booted.Load() {
		return errors.New("the agent has not booted")
	}
	if cached := maps.Collect(a.specs.All()); !maps.Equal(cached, wanted) {
		return fmt.Errorf("the cached specs are %v, and not %v", cached, wanted)
	}
	maps.DeleteFunc(wanted, func(id pleg.PodID, _ spec) bool { return a.endOf(id) != "" })
	ids := slices.Sorted(maps.Keys(wanted))

	var reserved []pleg.PodID
	for _, r := range a.workers.Ledger().Snapshot().Reservations {
		reserved = append(reserved, pleg.PodID(r.ID))
	}
	cached, phases := maps.Collect(a.statuses.All()), maps.Collect(a.workers.All())
	if err := errors.Join(
		same("the runtime's pods", n.machine.fake.Pods(), ids),
		same("the cached statuses", slices.Sorted(maps.Keys(cached)), ids),
		same("the workers", slices.Sorted(maps.Keys(phases)), ids),
		same("the reservations", reserved, ids),
	); err != nil {
		return err
	}

	attached := map[string][]string{}
	for _, id := range ids {
		truth := n.machine.fake.Status(id)
		for _, name := range wanted[id].containerNames() {
			if !runs(truth, name) || phases[id] != lifecycle.PhaseSyncing {
				return fmt.Errorf("%s of %s does not run, or its worker is stopping: %s", name, id, describe(truth))
			}
		}
		if main, _ := truth.LatestContainer("main"); n.machine.isHung(main.ID) {
			return fmt.Errorf("%s hangs, and has not been restarted", main.ID)
		}
		if describe(cached[id]) != describe(truth) {
			return fmt.Errorf("%s is cached as %q, and is %q", id, describe(cached[id]), describe(truth))
		}
		attached[wanted[id].volume] = []string{thisNode}
	}
	for _, volume := range volumeNames {
		if err := same("the nodes of "+volume, n.storage.driver.Nodes(volume), attached[volume]); err != nil {
			return err
		}
	}
	if conditions, known := a.workers.Pressure().Conditions(); !known || len(conditions) > 0 {
		return fmt.Errorf("the conditions are %v (known: %v)", conditions, known)
	}
	return a.statuses.Healthy()
}

func same[T comparable](what string, got, want []T) error {
	if !slices.Equal(got, want) {
		return fmt.Errorf("%s are %v, and not %v", what, got, want)
	}
	return nil
}

func (ro *rollout) unsettled() error {
	live, err := ro.store.Live(context.Background())
	if app := ro.cluster.named(appName); err == nil && app.revision != live.Revision {
		return fmt.Errorf("revision %d is live, and %d is wanted", live.Revision, app.revision)
	}
	return err
}

func (p *proxy) unsettled() error {
	if !p.drainer.Ready() {
		return fmt.Errorf("the drainer is not ready: %+v", p.drainer.Snapshot())
	}
	return nil
}

// leftovers lists what the packages still hold once every pod has gone.
func (n *node) leftovers() error {
	var errs []error
	none := func(holder string, records int, snapshot any) {
		if records != 0 {
			errs = append(errs, fmt.Errorf("%s holds %+v", holder, snapshot))
		}
	}
	a := n.agent()
	specs, loads := a.specs.Snapshot(), a.refresher.Snapshot()
	none("podcache", specs.Records+len(specs.Waits), specs)
	none("podcache's refresher", len(loads.Loads), loads)
	statuses := a.statuses.Snapshot()
	none("pleg", statuses.Cache.Records+len(statuses.Cache.Waits)+len(statuses.Refresher.Loads)+statuses.Unread[0], statuses)
	queue, workers := a.queue.Snapshot(), a.workers.Snapshot()
	none("workqueue", queue.Records, queue)
	none("lifecycle", workers.Records, workers)
	probes, reports := a.probes.Snapshot(), a.reports.Snapshot()
	none("probe", probes.Records, probes)
	none("outbox", len(reports.Keys), reports)
	wants, attachments := a.volumes.reconciler.Snapshot(), a.volumes.attacher.Snapshot()
	none("reconcile", wants.Records, wants)
	none("attach", attachments.Records+attachments.Operations.Records, attachments)
	pressure, ledger := a.workers.Pressure().Snapshot(), a.workers.Ledger().Snapshot()
	none("eviction", pressure.Records, pressure)
	none("capacity", ledger.Records+ledger.Waiting, ledger)
	drainer := n.proxy.drainer.Snapshot()
	none("drain", drainer.InFlight+drainer.LongLived+drainer.Waiters, drainer)
	if errs == nil { // the store is the slowest to ask
		store := n.rollout.store.Snapshot()
		none("staticpod", store.Waiting+len(store.Error)+max(store.Records-len(store.Revisions), 0), store)
	}
	return errors.Join(errs...)
}
