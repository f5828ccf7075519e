package podcache

import "github.com/podrig/podrig/internal/table"

// Change is one write, as OnStore sees it. Old and New may be equal.
type Change[K comparable, V any] struct {
	Key      K
	Old, New V
	Added    bool // there was no value, and Old is zero
	Deleted  bool // there is no value now, and New is zero
}

// backlog holds the changes that OnStore has yet to see. For each key, one
// goroutine at a time is the reporter that takes them out. Its owner's lock
// guards it.
type backlog[K comparable, V any] struct {
	queues table.Map[K, []Change[K, V]] // has a key for as long as that has a reporter
}

// push adds a change, and tells the caller whether it has become the reporter.
func (b *backlog[K, V]) push(change Change[K, V]) (mustReport bool) {
	queue, hasReporter := b.queues.Get(change.Key)
	b.queues.Set(change.Key, append(queue, change))
	return !hasReporter
}

// pop returns key's oldest change. If there is none, the caller is the reporter no more.
func (b *backlog[K, V]) pop(key K) (change Change[K, V], ok bool) {
	queue, _ := b.queues.Get(key)
	if len(queue) == 0 {
		b.queues.Delete(key)
		return change, false
	}
	b.queues.Set(key, queue[1:])
	return queue[0], true
}

func (b *backlog[K, V]) hasReporter(key K) bool {
	_, ok := b.queues.Get(key)
	return ok
}
