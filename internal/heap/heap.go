// Package heap is a min-heap whose items can be moved and removed. Equal keys
// leave in the order in which they were set, since instants tie on a mock clock.
package heap

const (
	arity       = 4   // half the depth of a binary heap, with siblings close in memory
	minCapacity = 256 // below this, shrinking saves nothing
)

// Item is a place in one Heap. Embed it in the record that Value points to, and
// queueing the record allocates nothing. Its zero value is in no heap.
type Item[T any] struct {
	Value T
	place int // index + 1
}

// Queued reports whether the item is in a heap.
func (it *Item[T]) Queued() bool { return it.place != 0 }

type node[T any] struct {
	key  int64
	seq  uint64
	item *Item[T]
}

func (n node[T]) before(o node[T]) bool { return n.key < o.key || n.key == o.key && n.seq < o.seq }

// Heap orders items by key. Its zero value is empty; it is not safe for
// concurrent use.
type Heap[T any] struct {
	nodes []node[T]
	seq   uint64
}

// Len is the number of items.
func (h *Heap[T]) Len() int { return len(h.nodes) }

// Min returns the first item and its key, or nil if there is none.
func (h *Heap[T]) Min() (*Item[T], int64) {
	if len(h.nodes) == 0 {
		return nil, 0
	}
	return h.nodes[0].item, h.nodes[0].key
}

// UpTo returns the values of the items whose key is at most limit, in no order.
// It takes time in proportion to their number, not to the heap's size.
func (h *Heap[T]) UpTo(limit int64) []T { return h.appendUpTo(nil, 0, limit) }

func (h *Heap[T]) appendUpTo(values []T, i int, limit int64) []T {
	if i >= len(h.nodes) || h.nodes[i].key > limit {
		return values
	}
	values = append(values, h.nodes[i].item.Value)
	for child := range arity {
		values = h.appendUpTo(values, arity*i+1+child, limit)
	}
	return values
}

// Key returns the key of a queued item.
func (h *Heap[T]) Key(it *Item[T]) int64 { return h.nodes[it.place-1].key }

// Set adds the item with key, or moves it there.
func (h *Heap[T]) Set(it *Item[T], key int64) {
	if !it.Queued() {
		if len(h.nodes) == cap(h.nodes) {
			h.resize(max(2*len(h.nodes), 1)) // append grows by only a quarter, and copies far more
		}
		h.nodes = append(h.nodes, node[T]{})
		it.place = len(h.nodes)
	}
	h.seq++
	h.settle(it.place-1, node[T]{key, h.seq, it})
}

// Remove takes the item out, if it is queued.
func (h *Heap[T]) Remove(it *Item[T]) {
	if !it.Queued() {
		return
	}
	hole, end := it.place-1, len(h.nodes)-1
	last := h.nodes[end]
	h.nodes[end] = node[T]{}
	h.nodes = h.nodes[:end]
	it.place = 0
	if hole != end {
		h.settle(hole, last)
	}
	if cap(h.nodes) > minCapacity && len(h.nodes) < cap(h.nodes)/4 {
		h.resize(cap(h.nodes) / 2)
	}
}

func (h *Heap[T]) resize(capacity int) {
	h.nodes = append(make([]node[T], 0, capacity), h.nodes...)
}

// settle moves the hole at i to where n belongs, and fills it with n.
func (h *Heap[T]) settle(i int, n node[T]) {
	for i > 0 {
		parent := (i - 1) / arity
		if !n.before(h.nodes[parent]) {
			break
		}
		h.put(i, h.nodes[parent])
		i = parent
	}
	for first := arity*i + 1; first < len(h.nodes); first = arity*i + 1 {
		least := first
		for c := first + 1; c < min(first+arity, len(h.nodes)); c++ {
			if h.nodes[c].before(h.nodes[least]) {
				least = c
			}
		}
		if !h.nodes[least].before(n) {
			break
		}
		h.put(i, h.nodes[least])
		i = least
	}
	h.put(i, n)
}

func (h *Heap[T]) put(i int, n node[T]) {
	h.nodes[i] = n
	n.item.place = i + 1
}
