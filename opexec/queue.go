package opexec

// link is a claim's place in one queue.
type link struct {
	claim      *claim
	queue      *queue // nil when in none
	prev, next *link
}

// queue is a list of claims, oldest first, that any of them can leave in
// constant time. Its zero value is empty.
type queue struct{ head, tail *link }

func (q *queue) push(l *link, c *claim) {
	*l = link{claim: c, queue: q, prev: q.tail}
	if q.tail == nil {
		q.head = l
	} else {
		q.tail.next = l
	}
	q.tail = l
}

// pop takes the oldest claim out, or returns nil.
func (q *queue) pop() *claim {
	if q.head == nil {
		return nil
	}
	c := q.head.claim
	q.head.leave()
	return c
}

func (l *link) leave() {
	if l.queue == nil {
		return
	}
	if l.prev == nil {
		l.queue.head = l.next
	} else {
		l.prev.next = l.next
	}
	if l.next == nil {
		l.queue.tail = l.prev
	} else {
		l.next.prev = l.prev
	}
	*l = link{}
}
