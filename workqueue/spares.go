package workqueue

import "sync"

const chainLen = 64

// spares recycles entries under the queue's lock. A queue that keeps up needs only
// the chain at hand. Full chains go to the pool, which takes a burst and lets the
// collector have it afterwards.
type spares[K comparable] struct {
	chain *entry[K]
	len   int
	pool  sync.Pool
}

func (s *spares[K]) get() *entry[K] {
	if s.len == 0 {
		chain, ok := s.pool.Get().(*entry[K])
		if !ok {
			return new(entry[K])
		}
		s.chain, s.len = chain, chainLen
	}
	e := s.chain
	s.chain, e.links[byAge].next = e.links[byAge].next, nil
	s.len--
	return e
}

func (s *spares[K]) put(e *entry[K]) {
	if s.len == chainLen {
		s.pool.Put(s.chain)
		s.chain, s.len = nil, 0
	}
	*e = entry[K]{}
	s.chain, e.links[byAge].next = e, s.chain
	s.len++
}
