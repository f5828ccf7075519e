package sim

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/podrun/podruntest"
	"github.com/podrig/podrig/startupmonitor"
	"github.com/podrig/podrig/startupmonitor/startupmonitortest"
	"github.com/podrig/podrig/startupmonitor/staticpod"
)

var (
	monitorCrashed = newEvent("monitor stopped in mid-watch")
	storeFailed    = newEvent("store call failed")
	installRefused = newEvent("install of a refused revision")
	revisionPruned = newEvent("revisions pruned")
	outcomes       = map[startupmonitor.Outcome]event{
		startupmonitor.OutcomePromoted:   newEvent("revision promoted"),
		startupmonitor.OutcomeFellBack:   newEvent("revision fell back"),
		startupmonitor.OutcomeNoFallback: newEvent("revision failed with nothing to fall back to"),
		startupmonitor.OutcomeSuperseded: newEvent("revision superseded"),
	}
)

const appName = "app"

var errStore = errors.New("input/output error")

// rollout installs revisions of one static pod in a store on disk, and has a
// monitor watch each. An image's name says whether it can become ready.
type rollout struct {
	run      *run
	layout   staticpod.Layout
	store    *staticpod.Store
	writes   atomic.Int64 // of the live manifest
	followed atomic.Int64 // the revision that was last read from it

	installing sync.Mutex
	images     map[int]string // by revision
	promoted   bool           // some revision has been
}

func newRollout(r *run) *rollout {
	dir := r.dir
	ro := &rollout{run: r, images: map[int]string{}, layout: staticpod.Layout{
		TargetName: appName, ManifestsDir: filepath.Join(dir, "manifests"), ResourceDir: filepath.Join(dir, "resources"),
	}}
	if r.Seed()%8 == 1 {
		ro.layout.LockFile = filepath.Join(dir, "lock")
	}
	ro.store = must(staticpod.New(ro.layout, startupmonitortest.JSONCodec{}, staticpod.Config{NoSync: true, Clock: r.clock}))
	return ro
}

func (ro *rollout) imageOf(revision int) string {
	ro.installing.Lock()
	defer ro.installing.Unlock()
	return ro.images[revision]
}

func isGood(image string) bool { return strings.HasPrefix(image, "good") }

// install returns 0 for a revision that is refused.
func (ro *rollout) install(image string) (revision int) {
	revision, err := ro.store.Install(context.Background(), startupmonitortest.Manifest(image))
	if errors.Is(err, startupmonitor.ErrRefused) {
		ro.run.count(installRefused)
		return 0
	}
	ro.run.ok(err)
	ro.writes.Add(1)
	ro.installing.Lock()
	defer ro.installing.Unlock()
	ro.images[revision] = image
	return revision
}

// Check sees the pod that the agent runs.
func (ro *rollout) Check(context.Context, startupmonitor.Live) (startupmonitor.Status, error) {
	app, _ := ro.run.app()
	main, _ := ro.run.Runtime().Status(app.ID).LatestContainer("main")
	if main.State != pleg.StateRunning {
		return startupmonitor.Status{Revision: app.Sandbox.Revision}, nil
	}
	image := ro.imageOf(app.Sandbox.Revision)
	return startupmonitor.Status{
		Revision: app.Sandbox.Revision, Instance: main.ID, Progress: []string{"started"},
		Ready: isGood(image), Hopeless: strings.HasPrefix(image, "hopeless"),
	}, nil
}

// play rolls revisions out until the faults stop. The pod then has to be of the live one.
func (ro *rollout) play(storm context.Context) {
	following, stop := context.WithCancel(context.Background())
	var follower sync.WaitGroup
	follower.Go(func() { ro.followManifest(following, ro.run.dice("manifest")) })
	d := ro.run.dice("rollouts")
	d.pause(storm, time.Second)
	ro.deploy(storm, d)
	live, err := ro.store.Live(context.Background())
	if err == nil && !ro.run.await(func() bool { return int(ro.followed.Load()) == live.Revision }) {
		ro.run.Fail(podruntest.RuleConverges, "revision %d is live, and the manifest reads %d", live.Revision, ro.followed.Load())
	}
	stop()
	follower.Wait()
	ro.checkFiles()
	if s := ro.store.Snapshot(); s.Waiting+len(s.Error)+max(s.Records-len(s.Revisions), 0) > 0 {
		ro.run.Fail(recordLeft, "staticpod holds %+v", s)
	}
}

// deploy installs revisions while ctx lasts, and sees each to an outcome.
func (ro *rollout) deploy(ctx context.Context, d dice) {
	var image string
	for n := 0; ctx.Err() == nil; n++ {
		if retry := d.chance(0.6); !retry || image == "" || isGood(image) {
			image = fmt.Sprint(pick(d.roll(), "good-", "good-", "good-", "unready-", "hopeless-"), n)
		}
		revision := ro.install(image)
		if revision == 0 {
			image = ""
			continue
		}
		if d.chance(0.15) {
			var rival sync.WaitGroup
			delay, next := d.upTo(8*time.Second), 0
			image = fmt.Sprint("good-rival-", n)
			rival.Go(func() {
				ro.run.sleep(context.Background(), delay)
				next = ro.install(image)
			})
			ro.watch(ctx, d, revision)
			rival.Wait()
			revision = next
		}
		ro.watch(ctx, d, revision)
		if d.chance(0.3) {
			removed, err := ro.store.Prune(context.Background(), 1)
			ro.run.countIf(ro.run.ok(err) && len(removed) > 0, revisionPruned)
		}
		d.pause(ctx, 15*time.Second)
	}
}

// watch starts monitors until one finishes. They and their store fail while storm lasts.
func (ro *rollout) watch(storm context.Context, d dice, revision int) {
	store := startupmonitortest.NewFaultyStore(ro.store, func(string) error {
		if d.chance(0.04) && storm.Err() == nil {
			ro.run.count(storeFailed)
			return errStore
		}
		return nil
	})
	for {
		monitor := must(startupmonitor.New(store, ro, startupmonitor.Config{
			Revision: revision, Timeout: d.about(20 * time.Second), Extension: d.about(8 * time.Second), RetryIncrement: time.Second,
			MaxAttempts: 2, StabilityWindow: 3 * time.Second, PollPeriod: d.about(3 * time.Second), CheckTimeout: d.about(callTimeout / 2),
			Clock: ro.run.clock,
		}))
		stormy, life := storm.Err() == nil, settleLimit
		if stormy {
			life = d.upTo(time.Minute)
		}
		ctx, cancel := ro.run.withTimeout(context.Background(), life)
		result, err := monitor.Run(ctx)
		cancel()
		switch {
		case err == nil:
			ro.judge(result)
			return
		case !stormy:
			ro.run.Fail(podruntest.RuleConverges, "revision %d has no outcome: %v", revision, err)
			return
		case errors.Is(err, context.DeadlineExceeded):
			ro.run.count(monitorCrashed)
		case !errors.Is(err, errStore):
			ro.run.ok(err)
			return
		}
		d.pause(storm, 2*time.Second)
	}
}

func (ro *rollout) judge(o startupmonitor.Result) {
	if e, counted := outcomes[o.Outcome]; counted {
		ro.run.count(e)
	}
	ro.installing.Lock()
	defer ro.installing.Unlock()
	sound := true
	switch o.Outcome {
	case startupmonitor.OutcomePromoted:
		ro.promoted, sound = true, isGood(ro.images[o.Revision])
	case startupmonitor.OutcomeFellBack:
		ro.writes.Add(1)
		sound = o.LiveRevision < o.Revision && (!ro.promoted || isGood(ro.images[o.LiveRevision]))
	case startupmonitor.OutcomeNoFallback:
		sound = !ro.promoted
	}
	if !sound {
		ro.run.Fail(brokenPromise, "the outcome %+v, with the images %v", o, ro.images)
	}
}
