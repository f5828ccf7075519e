package podcache

import (
	"time"

	"github.com/podrig/podrig/internal/heap"
)

// waiter is a blocked GetNewerThan.
type waiter[K comparable, V any] struct {
	key K
	request
	inKey, inAll heap.Item[*waiter[K, V]] // queued until it is answered

	done  chan struct{} // closed once value and err are set
	value V
	err   error
}

// waiters finds the blocked calls by key and by time, so that a write or an
// UpdateTime visits only those that it may answer. Its owner's lock guards it.
type waiters[K comparable, V any] struct {
	epoch time.Time                       // the heaps are ordered by request.due, counted from here
	byKey map[K]*heap.Heap[*waiter[K, V]] // has no empty heap
	all   heap.Heap[*waiter[K, V]]
}

func (ws *waiters[K, V]) add(key K, req request) *waiter[K, V] {
	w := &waiter[K, V]{key: key, request: req, done: make(chan struct{})}
	w.inKey.Value, w.inAll.Value = w, w
	onKey, ok := ws.byKey[key]
	if !ok {
		onKey = new(heap.Heap[*waiter[K, V]])
		ws.byKey[key] = onKey
	}
	onKey.Set(&w.inKey, int64(req.due.Sub(ws.epoch)))
	ws.all.Set(&w.inAll, int64(req.due.Sub(ws.epoch)))
	return w
}

// answer removes w and wakes it.
func (ws *waiters[K, V]) answer(w *waiter[K, V], value V, err error) {
	ws.all.Remove(&w.inAll)
	onKey := ws.byKey[w.key]
	onKey.Remove(&w.inKey)
	if onKey.Len() == 0 {
		delete(ws.byKey, w.key)
	}
	w.value, w.err = value, err
	close(w.done)
}

// first returns the waiter on key that is easiest to satisfy, or nil.
func (ws *waiters[K, V]) first(key K) *waiter[K, V] {
	onKey, ok := ws.byKey[key]
	if !ok {
		return nil
	}
	first, _ := onKey.Min()
	return first.Value
}

// dueBy returns the waiters whose time is t or earlier.
func (ws *waiters[K, V]) dueBy(t time.Time) []*waiter[K, V] {
	return ws.all.UpTo(int64(t.Sub(ws.epoch)))
}
