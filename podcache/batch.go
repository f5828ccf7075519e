package podcache

import "github.com/podrig/podrig/internal/list"

// batch is the loads that one refresh left to do, for Step or WaitForSync to
// await. Its owner's lock guards it.
type batch[K comparable] struct {
	refresh uint64 // the refresh's stamp; zero until it has begun
	pending map[K]bool
	errs    []error
	done    chan struct{}           // closed once it has begun and nothing is pending
	place   list.Element[*batch[K]] // queued while it has begun and is not done
}

func newBatch[K comparable]() *batch[K] {
	return &batch[K]{pending: map[K]bool{}, done: make(chan struct{})}
}

// complete stops waiting for key. If that was pending, err is kept as its error.
func (b *batch[K]) complete(key K, err error) {
	if !b.pending[key] {
		return
	}
	delete(b.pending, key)
	if err != nil {
		b.errs = append(b.errs, err)
	}
	b.closeIfDone()
}

func (b *batch[K]) closeIfDone() {
	if b.isDone() {
		b.pending = nil // an empty map keeps its memory
		b.place.Remove()
		close(b.done)
	}
}

func (b *batch[K]) isDone() bool { return b.refresh != 0 && len(b.pending) == 0 }
