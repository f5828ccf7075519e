package podcache

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

// round awaits the loads that one refresh left to do.
type round struct {
	after   uint64 // the refresh's stamp; zero until it has begun
	pending int
	errs    []error
	done    chan struct{}
}

func (rd *round) settle(err error) {
	if err != nil {
		rd.errs = append(rd.errs, err)
	}
	if rd.pending--; rd.pending == 0 {
		close(rd.done)
	}
}

// Step does one whole refresh, with or without Run. It returns when each key
// that needed a load has had one, backoff or not, and OnStore has seen it. The
// error is that of Changed, or those of the loads, joined.
func (r *Refresher[K, V]) Step(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return fmt.Errorf("podcache: refresh: %w", err)
	}
	rd := &round{done: make(chan struct{})}
	var sh *shift
	defer func() {
		if sh != nil {
			r.leave(sh)
		}
	}()
	if err := r.refresh(ctx, func(s Stamp) {
		sh = r.join(ctx)
		r.begin(rd, s)
	}); err != nil {
		return err
	}
	select {
	case <-rd.done:
	case <-ctx.Done():
	}

	r.mu.Lock()
	pending, first := rd.pending, r.firstAwaited(rd)
	if pending > 0 {
		for j := range r.allJobs() {
			j.rounds = slices.DeleteFunc(j.rounds, func(other *round) bool { return other == rd })
		}
	}
	r.mu.Unlock()
	if pending > 0 {
		return loadsAwaited(ctx, first, pending)
	}
	return errors.Join(rd.errs...)
}

// WaitForSync returns nil once a refresh has succeeded and each of its loads
// has been stored, has failed or is stuck. From then on it never blocks.
func (r *Refresher[K, V]) WaitForSync(ctx context.Context) error {
	select {
	case <-r.synced.done:
	case <-ctx.Done():
	}
	r.mu.Lock()
	synced, pending, first, lastErr := r.isSynced(), r.synced.pending, r.firstAwaited(r.synced), r.lastErr
	r.mu.Unlock() // formatting a key or an error runs user code
	switch {
	case synced:
		return nil
	case pending > 0:
		return loadsAwaited(ctx, first, pending)
	case lastErr != nil:
		return fmt.Errorf("podcache: waiting for the first refresh: %w; the last attempt failed: %w", ctx.Err(), lastErr)
	}
	return fmt.Errorf("podcache: waiting for the first refresh: %w", ctx.Err())
}

func (r *Refresher[K, V]) isSynced() bool { return r.synced.after != 0 && r.synced.pending == 0 }

func (r *Refresher[K, V]) firstAwaited(rd *round) (none K) {
	if rd.pending == 0 {
		return none
	}
	for j := range r.allJobs() {
		if slices.Contains(j.rounds, rd) {
			return j.key
		}
	}
	return none
}

func loadsAwaited[K comparable](ctx context.Context, first K, pending int) error {
	return fmt.Errorf("podcache: waiting for the load of %v (%d left in all): %w", first, pending, ctx.Err())
}

// begin makes rd await every key that needs a load after the refresh at s.
func (r *Refresher[K, V]) begin(rd *round, s Stamp) {
	rd.after, rd.pending = s.seq, 1
	for j := range r.allJobs() {
		// A load that began since s may have stored its value, but not yet told OnStore.
		needed := r.needsOf(j.key).load() || j.load != nil && (j.load.stamp.seq > s.seq || j.load.stored)
		if stuck := j.load != nil && j.load.stuck; needed && (rd != r.synced || !stuck) {
			rd.pending++
			j.rounds = append(j.rounds, rd)
			r.plan(j)
		}
	}
	r.dispatch()
	rd.settle(nil)
}

// settle tells the rounds that are picked that they need not await j any more.
func (j *job[K]) settle(err error, pick func(*round) bool) {
	j.rounds = slices.DeleteFunc(j.rounds, func(rd *round) bool {
		if !pick(rd) {
			return false
		}
		rd.settle(err)
		return true
	})
}
