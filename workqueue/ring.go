package workqueue

// ring is a first-in, first-out buffer that grows. Its zero value is empty.
type ring[T any] struct {
	items     []T
	head, len int
}

// at returns the place of the item that has i others before it.
func (r *ring[T]) at(i int) *T {
	if i += r.head; i >= len(r.items) {
		i -= len(r.items)
	}
	return &r.items[i]
}

func (r *ring[T]) push(item T) {
	if r.len == len(r.items) {
		grown := make([]T, r.len+r.len/4+8)
		n := copy(grown, r.items[r.head:])
		copy(grown[n:], r.items[:r.head])
		r.items, r.head = grown, 0
	}
	*r.at(r.len) = item
	r.len++
}

func (r *ring[T]) pop() T {
	var zero T
	item := r.items[r.head]
	r.items[r.head] = zero
	r.len--
	if r.head++; r.head == len(r.items) {
		r.head = 0
	}
	return item
}
