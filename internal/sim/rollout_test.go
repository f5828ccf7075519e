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
	*world
	layout staticpod.Layout
	store  *staticpod.Store
	writes atomic.Int64 // of the live manifest

	installing sync.Mutex
	images     map[int]string // by revision
	promoted   bool           // some revision has been
}

func newRollout(w *world) *rollout {
	dir := w.run.dir
	ro := &rollout{world: w, images: map[int]string{}, layout: staticpod.Layout{
		TargetName: appName, ManifestsDir: filepath.Join(dir, "manifests"), ResourceDir: filepath.Join(dir, "resources"),
	}}
	if w.run.seed%8 == 1 {
		ro.layout.LockFile = filepath.Join(dir, "lock")
	}
	ro.store = must(staticpod.New(ro.layout, startupmonitortest.JSONCodec{}, staticpod.Config{NoSync: true, Clock: w.run.clock}))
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

// Check sees the pod that the agent runs, through the agent's own cache.
func (ro *rollout) Check(ctx context.Context, _ startupmonitor.Live) (startupmonitor.Status, error) {
	app := ro.cluster.named(appName)
	if app.id == "" {
		return startupmonitor.Status{}, nil
	}
	pod, err := ro.agent().statusAfter(ctx, app.id, ro.run.clock.Now())
	if err != nil || !runs(pod, "main") {
		return startupmonitor.Status{Revision: app.revision}, err
	}
	main, _ := pod.LatestContainer("main")
	return startupmonitor.Status{
		Revision: app.revision, Instance: main.ID, Progress: []string{"started"},
		Ready: isGood(app.image), Hopeless: strings.HasPrefix(app.image, "hopeless"),
	}, nil
}

// deploy installs revisions while ctx lasts, and sees each to an outcome.
func (ro *rollout) deploy(ctx context.Context, d dice) {
	var image string
	for n := 0; ctx.Err() == nil; n++ {
		if retry := d.chance(0.6); !retry || image == "" || isGood(image) {
			image = fmt.Sprint(pick(d, "good-", "good-", "good-", "unready-", "hopeless-"), n)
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
			ro.run.violate(notConverged, "revision %d has no outcome: %v", revision, err)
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
		ro.run.violate(brokenPromise, "the outcome %+v, with the images %v", o, ro.images)
	}
}
