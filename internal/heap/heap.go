// Package heap is a typed container/heap, whose items can be moved and removed. Equal
// keys leave in the order in which they were set, since instants tie on a mock clock.
package heap

import (
	"container/heap"
	"slices"
)

// Item is a place in one Heap. Embed it in the record that Value points to, and
// queueing the record allocates nothing. Its zero value is in no heap.
type Item[T any] struct {
	Value T
	key   int64
	seq   uint64
	place int // index + 1
}

// Queued reports whether the item is in a heap.
func (it *Item[T]) Queued() bool { return it.place != 0 }

// Heap is a min-heap. Its zero value is empty; it is not safe for concurrent use.
type Heap[T any] struct {
	items items[T]
	seq   uint64
}

// Len is the number of items.
func (h *Heap[T]) Len() int { return len(h.items) }

// Min returns the first item and its key, or nil if there is none.
func (h *Heap[T]) Min() (*Item[T], int64) {
	if len(h.items) == 0 {
		return nil, 0
	}
	return h.items[0], h.items[0].key
}

// UpTo returns the values of the items whose key is at most limit, in no order.
// It takes time in proportion to their number, not to the heap's size.
func (h *Heap[T]) UpTo(limit int64) []T { return h.appendUpTo(nil, 0, limit) }

func (h *Heap[T]) appendUpTo(values []T, i int, limit int64) []T {
	if i >= len(h.items) || h.items[i].key > limit {
		return values
	}
	values = append(values, h.items[i].Value)
	values = h.appendUpTo(values, 2*i+1, limit)
	return h.appendUpTo(values, 2*i+2, limit)
}

// Key returns the key of a queued item.
func (h *Heap[T]) Key(it *Item[T]) int64 { return it.key }

// Set adds the item with key, or moves it there.
func (h *Heap[T]) Set(it *Item[T], key int64) {
	h.seq++
	it.key, it.seq = key, h.seq
	if it.Queued() {
		heap.Fix(&h.items, it.place-1)
	} else {
		heap.Push(&h.items, it)
	}
}

// Remove takes the item out, if it is queued.
func (h *Heap[T]) Remove(it *Item[T]) {
	if it.Queued() {
		heap.Remove(&h.items, it.place-1)
	}
}

// items is a heap.Interface.
type items[T any] []*Item[T]

func (s *items[T]) Len() int { return len(*s) }

func (s *items[T]) Less(i, j int) bool {
	a, b := (*s)[i], (*s)[j]
	return a.key < b.key || a.key == b.key && a.seq < b.seq
}

func (s *items[T]) Swap(i, j int) {
	a, b := (*s)[i], (*s)[j]
	(*s)[i], (*s)[j] = b, a
	a.place, b.place = j+1, i+1
}

func (s *items[T]) Push(x any) {
	it := x.(*Item[T])
	*s = append(*s, it)
	it.place = len(*s)
}

func (s *items[T]) Pop() any {
	last := len(*s) - 1
	(*s)[last].place = 0
	*s = slices.Delete(*s, last, last+1)
	return nil // Remove's caller has the item
}
