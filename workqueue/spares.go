package workqueue

import "sync"

// spares recycles records under the queue's lock. A queue that keeps up needs only
// the first; the pool takes a burst, and lets the collector have it afterwards.
type spares[T any] struct {
	first *T
	pool  sync.Pool
}

func (s *spares[T]) get() *T {
	if v := s.first; v != nil {
		s.first = nil
		return v
	}
	if v, ok := s.pool.Get().(*T); ok {
		return v
	}
	return new(T)
}

func (s *spares[T]) put(v *T) {
	if s.first == nil {
		s.first = v
	} else {
		s.pool.Put(v)
	}
}
