package index

import "sync"

// Pool keeps records for reuse, until the garbage collector wants them. It is a
// sync.Pool that holds one record back, which is all that a work queue needs
// while it keeps up with its adds: with a sync.Pool alone, Add, Get and Done take
// about a tenth longer. It is not safe for concurrent use.
type Pool[T any] struct {
	last *T
	rest sync.Pool
}

// Get returns a zeroed record.
func (p *Pool[T]) Get() *T {
	if record := p.last; record != nil {
		p.last = nil
		return record
	}
	if record, ok := p.rest.Get().(*T); ok {
		return record
	}
	return new(T)
}

// Put takes a record that is no longer in use, and zeroes it.
func (p *Pool[T]) Put(record *T) {
	var zero T
	*record = zero
	if p.last == nil {
		p.last = record
	} else {
		p.rest.Put(record)
	}
}
