package eviction

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/internal/guard"
)

// killer carries out evictions, one at a time, and remembers the victims that stayed.
// It reads no signal and chooses no pod.
type killer struct {
	cfg     *Config
	evictor Evictor
	errs    *errorLog
	// onEnd asks for new samples at that time. It runs with mu held, so that no sample
	// of the new epoch can start before all have been asked for.
	onEnd func(resampleAt time.Time)

	awaited sync.WaitGroup // calls of the Evictor, until they return or are abandoned
	running sync.WaitGroup // the same, until they return

	mu           sync.Mutex // guards the fields below, and those of victim
	victim       *victim    // nil unless a pod is being stopped
	epoch        epoch
	lingering    map[string]uint64 // see history
	lastEvicted  string            // a pod's ID, until nothing calls for an eviction
	goneAt       time.Time         // when the last victim was gone, by the wall clock
	restartAfter time.Time
}

// epoch counts what makes a sample out of date. A sample may stop a pod, or repeat a
// call that failed, only if the epoch is still the one in which it began. Otherwise it may
// show memory that the last victim has since freed, and cost a second pod for nothing.
type epoch struct {
	evictions uint64 // that have ended
	failures  uint64 // calls of the Evictor that failed
}

// victim is a pod that is being stopped. It outlives the Run or Step that chose it.
type victim struct {
	Eviction
	stop      func(context.Context, Eviction) error
	name      string // of the eviction, in errors
	began     time.Time
	killAt    time.Time       // the end of its grace period
	hard      bool            // a hard threshold has been met since it was chosen
	failure   error           // of the last call that failed
	failedAt  time.Time       // of the first call that failed once it was hard
	needsCall bool            // no call has begun since the last failure
	announced <-chan struct{} // closed once OnDecision has returned
	ended     context.Context // ends when the pod is gone or given up on, and the calls with it
	end       context.CancelFunc
}

func (k *killer) currentEpoch() epoch {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.epoch
}

// lastGone is when the last victim was gone. It is zero if the clock has been set back
// to before that, since every new measurement would look older.
func (k *killer) lastGone() time.Time {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.goneAt.After(k.cfg.Clock.Now()) {
		k.goneAt = time.Time{}
	}
	return k.goneAt
}

// ready reports whether a sample that began in e may stop a pod.
func (k *killer) ready(e epoch) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.readyLocked(e)
}

func (k *killer) readyLocked(e epoch) bool { return k.victim == nil && k.epoch == e }

// tryStart makes d's pod the victim, unless the killer is no longer ready for e.
func (k *killer) tryStart(ctx context.Context, d Decision, e epoch, announced <-chan struct{}) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	if !k.readyLocked(e) {
		return false
	}
	now := k.cfg.Clock.Now()
	v := &victim{
		Eviction: d.Eviction, stop: k.evictor.Evict, name: "evict " + d.Eviction.Pod.String(),
		began: now, killAt: now.Add(d.Eviction.GracePeriod), hard: d.Breach.Threshold.hard(), announced: announced,
	}
	if d.Outcome == OutcomeRestart {
		v.stop = k.evictor.(Restarter).Restart
		v.name = "restart " + v.Pod.String()
	}
	v.ended, v.end = context.WithCancel(context.Background())
	k.victim = v
	k.callLocked(ctx, v, now)
	return true
}

// hurry is all that a breach can do while there is a victim: if hard, it shortens the
// grace period, and if its sample began after a call failed, it repeats the call. A
// sample that began before the last victim went does neither, since a new one is due.
func (k *killer) hurry(ctx context.Context, t Threshold, e epoch) {
	k.mu.Lock()
	defer k.mu.Unlock()
	v := k.victim
	if v == nil || ctx.Err() != nil || e.evictions != k.epoch.evictions {
		return
	}
	now := k.cfg.Clock.Now()
	v.hard = v.hard || t.hard()
	if sooner := now.Add(k.cfg.HardGracePeriod); t.hard() && sooner.Before(v.killAt) {
		v.killAt = sooner
		k.callLocked(ctx, v, now)
	} else if v.needsCall && k.epoch == e {
		k.callLocked(ctx, v, now)
	}
}

// callLocked asks the Evictor, in a new goroutine, to stop v by its killAt.
func (k *killer) callLocked(ctx context.Context, v *victim, now time.Time) {
	e := v.Eviction
	e.GracePeriod = max(v.killAt.Sub(now), 0)
	v.needsCall = false
	callCtx, cancel := k.withDeadline(ctx, k.giveUpAtLocked(v))
	unlink := context.AfterFunc(v.ended, cancel)
	k.awaited.Add(1)
	k.running.Go(func() {
		var call guard.Serial[struct{}] // one for each, since a call that hurries overlaps the first
		_, err := call.Call(callCtx, func(ctx context.Context) (struct{}, error) { return struct{}{}, v.stop(ctx, e) })
		if err == nil {
			k.finish(v, nil)
		} else {
			k.callFailed(ctx, v, fmt.Errorf("eviction: %s: %w", v.name, err), callCtx.Err() != nil)
		}
		unlink()
		cancel()
		k.awaited.Done()
		_, _ = call.Wait(context.Background())
	})
}

// withDeadline takes a zero deadline to mean none.
func (k *killer) withDeadline(ctx context.Context, deadline time.Time) (context.Context, context.CancelFunc) {
	if deadline.IsZero() {
		return context.WithCancel(ctx)
	}
	return alarm.WithDeadline(ctx, k.cfg.Clock, deadline)
}

// callFailed leaves the next call to hurry. One that was cut short is not the Evictor's fault.
func (k *killer) callFailed(ctx context.Context, v *victim, err error, cutShort bool) {
	k.mu.Lock()
	if k.victim != v {
		k.mu.Unlock()
		return
	}
	k.epoch.failures++
	v.needsCall = true
	if !cutShort {
		v.failure = err
		if v.hard && v.failedAt.IsZero() {
			v.failedAt = k.cfg.Clock.Now()
		}
	}
	k.mu.Unlock()
	k.errs.report(ctx, err)
	k.expire()
}

// giveUpAtLocked is when v stops holding up other evictions, or zero for never.
func (k *killer) giveUpAtLocked(v *victim) time.Time {
	var at time.Time
	if k.cfg.EvictTimeout > 0 {
		at = v.killAt.Add(k.cfg.EvictTimeout)
	}
	if k.cfg.FailedEvictTimeout > 0 && !v.failedAt.IsZero() {
		afterFailure := later(v.killAt, v.failedAt).Add(k.cfg.FailedEvictTimeout)
		at = earlier(cmp.Or(at, afterFailure), afterFailure)
	}
	return at
}

// expire gives up on a victim whose time is over.
func (k *killer) expire() {
	var err error
	k.mu.Lock()
	v := k.victim
	if v != nil {
		if at := k.giveUpAtLocked(v); !at.IsZero() && !k.cfg.Clock.Now().Before(at) {
			late := fmt.Errorf("eviction: %s: not gone %v after its grace period: %w", v.name, at.Sub(v.killAt), context.DeadlineExceeded)
			err = errors.Join(late, v.failure)
		}
	}
	k.mu.Unlock()
	if err != nil {
		k.finish(v, err)
	}
}

// finish ends v's eviction, once: with nil if the pod has gone.
func (k *killer) finish(v *victim, err error) {
	k.mu.Lock()
	if k.victim != v {
		k.mu.Unlock()
		return
	}
	k.victim = nil
	k.epoch.evictions++
	v.end()
	now := k.cfg.Clock.Now()
	if err == nil {
		k.goneAt = now.Round(0)
	}
	resampleAt := now
	if id := v.Pod.ID; v.Reason == ReasonRestarted {
		k.restartAfter = now.Add(k.cfg.RestartInterval)
	} else {
		// The first word that a pod is gone is believed, since one that is listed again
		// may be a new pod under the same ID.
		again := id == k.lastEvicted || k.lingering[id] > 0
		k.lastEvicted = id
		if again || err != nil {
			k.lingering[id] = k.epoch.evictions
		}
		if again { // or an Evictor that keeps listing the pod would make us spin
			resampleAt = now.Add(k.cfg.MinSamplePeriod)
		}
	}
	k.onEnd(resampleAt)
	k.mu.Unlock()

	<-v.announced
	if err != nil {
		k.cfg.Logger.Error("eviction: gave up on a pod", "pod", v.Pod.String(), "error", err)
	}
	if hook := k.cfg.Hooks.OnEviction; hook != nil {
		guard.Hook(k.cfg.Logger, "OnEviction", func() { hook(v.Eviction, now.Sub(v.began), err) })
	}
}

func (k *killer) history() history {
	k.mu.Lock()
	defer k.mu.Unlock()
	mayRestart := k.cfg.RestartCritical && !k.cfg.Clock.Now().Before(k.restartAfter)
	return history{lingering: maps.Clone(k.lingering), mayRestart: mayRestart}
}

// keepLingering forgets the lingering victims that are not among pods.
func (k *killer) keepLingering(pods []Pod) {
	k.mu.Lock()
	defer k.mu.Unlock()
	listed := map[string]uint64{}
	for i := range pods {
		if turn, ok := k.lingering[pods[i].ID]; ok {
			listed[pods[i].ID] = turn
		}
	}
	k.lingering = listed
}

// forgetLastEvicted makes the next eviction the first of a new shortage.
func (k *killer) forgetLastEvicted() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.lastEvicted = ""
}

func (k *killer) snapshot() (_ *VictimSnapshot, lingering []string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	lingering = slices.Sorted(maps.Keys(k.lingering))
	v := k.victim
	if v == nil {
		return nil, lingering
	}
	return &VictimSnapshot{
		ID: v.Pod.ID, Signal: v.Signal, Restart: v.Reason == ReasonRestarted,
		Since: v.began, KillAt: v.killAt, GiveUpAt: k.giveUpAtLocked(v), Error: errorText(v.failure),
	}, lingering
}
