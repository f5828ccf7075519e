package workqueue

import (
	"time"

	"github.com/podrig/podrig/internal/alarm"
)

// What a burst leaves behind is kept for trimDelay, since a busy queue fills and
// empties all the time, and would otherwise allocate under its lock for each key.
const (
	maxSpares = 64 // so many are kept for good
	trimDelay = time.Second
)

// spares are entries that hold no key.
type spares[K comparable] struct {
	first *entry[K]
	len   int
}

func (s *spares[K]) get() *entry[K] {
	e := s.first
	if e == nil {
		return new(entry[K])
	}
	s.first, e.links[byAge].next = e.links[byAge].next, nil
	s.len--
	return e
}

func (s *spares[K]) put(e *entry[K]) {
	*e = entry[K]{}
	s.first, e.links[byAge].next = e, s.first
	s.len++
}

// drop forgets the key of e.
func (q *Queue[K]) drop(e *entry[K]) {
	q.entries.remove(e)
	if q.shutDown {
		q.entries.shrink()
		return
	}
	q.spare.put(e)
	if q.spare.len > maxSpares && q.trimmer == nil {
		q.trimmer = alarm.At(q.cfg.Clock, q.cfg.Clock.Now().Add(trimDelay), func() {
			q.mu.Lock()
			defer q.mu.Unlock()
			q.trim()
		})
	}
}

// trim gives back the memory that no key is using.
func (q *Queue[K]) trim() {
	q.trimmer.Stop()
	q.trimmer, q.spare = nil, spares[K]{}
	q.entries.shrink()
}
