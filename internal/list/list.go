// Package list is a doubly linked list whose elements live inside the records
// that they queue. Unlike container/list it is typed, and a push allocates nothing.
package list

import "iter"

// Element is a place in at most one List. Embed it in the record that it queues,
// once for each list that the record can be in at a time. Its zero value is in none.
type Element[T any] struct {
	Value      T
	list       *List[T]
	prev, next *Element[T]
}

// Queued reports whether the element is in a list.
func (e *Element[T]) Queued() bool { return e.list != nil }

// Remove takes the element out of its list, if it is in one.
func (e *Element[T]) Remove() {
	l := e.list
	if l == nil {
		return
	}
	if e.prev == nil {
		l.front = e.next
	} else {
		e.prev.next = e.next
	}
	if e.next == nil {
		l.back = e.prev
	} else {
		e.next.prev = e.prev
	}
	l.len--
	e.list = nil
	e.prev, e.next = nil, nil
}

// List is empty as its zero value. It must not be copied while it has elements,
// and is not safe for concurrent use.
type List[T any] struct {
	front, back *Element[T]
	len         int
}

// Len is the number of elements.
func (l *List[T]) Len() int { return l.len }

// Front returns the oldest element, or nil.
func (l *List[T]) Front() *Element[T] { return l.front }

// Back returns the newest element, or nil.
func (l *List[T]) Back() *Element[T] { return l.back }

// PushBack puts e last, with value. It first leaves any list that it is in.
func (l *List[T]) PushBack(e *Element[T], value T) {
	e.Remove()
	e.Value = value
	e.list = l
	e.prev = l.back
	if l.back == nil {
		l.front = e
	} else {
		l.back.next = e
	}
	l.back = e
	l.len++
}

// All yields the values, oldest first. The loop may remove the element that it is at.
func (l *List[T]) All() iter.Seq[T] {
	return func(yield func(T) bool) {
		for e := l.front; e != nil; {
			next := e.next
			if !yield(e.Value) {
				return
			}
			e = next
		}
	}
}
