package workqueue

import (
	"github.com/podrig/podrig/internal/heap"
)

// readyKeys holds the keys that can be handed out, and decides their order. It has
// no lock and no clock.
//
// Each key gets the next serial number when it arrives. A key of priority 0 is
// plain, and costs a place in a map and in a ring. Any other is ranked.
type readyKeys[K comparable] struct {
	serial int64

	plain map[K]int64     // their serials
	line  ring[ticket[K]] // the plain keys in order, and void tickets of keys that have left

	ranked     map[K]*rankedKey[K]
	byPriority heap.Heap[*rankedKey[K]] // highest first, and then by placed
	bySerial   heap.Heap[*rankedKey[K]]

	overtakes    int // how many times in a row the oldest key has been passed over
	maxOvertakes int // 0 for no limit
}

type ticket[K comparable] struct {
	key    K
	serial int64
}

type rankedKey[K comparable] struct {
	key                  K
	priority             int
	placed               int64 // the latest serial when it got that priority
	inPriority, inSerial heap.Item[*rankedKey[K]]
}

func (r *readyKeys[K]) len() int { return len(r.plain) + len(r.ranked) }

func (r *readyKeys[K]) priorityOf(key K) (priority int, ok bool) {
	if len(r.ranked) > 0 { // quicker than a lookup in an empty map
		if k, ok := r.ranked[key]; ok {
			return k.priority, true
		}
	}
	_, ok = r.plain[key]
	return 0, ok
}

// push adds a key that is not there.
func (r *readyKeys[K]) push(key K, priority int) {
	r.serial++
	if priority != 0 {
		r.rank(key, priority, r.serial)
		return
	}
	r.plain[key] = r.serial
	r.line.push(ticket[K]{key, r.serial})
}

// raise puts a key behind the others of its new priority. It keeps its serial.
func (r *readyKeys[K]) raise(key K, priority int) { r.rank(key, priority, r.take(key)) }

func (r *readyKeys[K]) rank(key K, priority int, serial int64) {
	k := &rankedKey[K]{key: key, priority: priority, placed: r.serial}
	k.inPriority.Value, k.inSerial.Value = k, k
	r.ranked[key] = k
	r.byPriority.Set(&k.inPriority, ^int64(priority)) // negation could overflow
	r.bySerial.Set(&k.inSerial, serial)
}

// remove drops a key that is there.
func (r *readyKeys[K]) remove(key K) {
	r.take(key)
	if r.len() == 0 {
		r.overtakes = 0
	}
}

// take drops a key that is there, and returns its serial.
func (r *readyKeys[K]) take(key K) (serial int64) {
	if k, ok := r.ranked[key]; ok {
		serial = r.bySerial.Key(&k.inSerial)
		delete(r.ranked, key)
		r.byPriority.Remove(&k.inPriority)
		r.bySerial.Remove(&k.inSerial)
		return serial
	}
	serial = r.plain[key]
	delete(r.plain, key)
	if r.line.len > 2*len(r.plain) { // most tickets are void, so go round once and drop those
		for range r.line.len {
			if t := r.line.pop(); r.isValid(t) {
				r.line.push(t)
			}
		}
	}
	return serial
}

func (r *readyKeys[K]) isValid(t ticket[K]) bool { return r.plain[t.key] == t.serial }

// pop takes the next key. There has to be one.
func (r *readyKeys[K]) pop() (key K, priority int) {
	for r.line.len > len(r.plain) && !r.isValid(*r.line.at(0)) {
		r.line.pop()
	}
	oldest, urgent := r.candidates()
	next := oldest
	if urgent != oldest && (r.maxOvertakes == 0 || r.overtakes < r.maxOvertakes) {
		next = urgent
		r.overtakes++
	} else {
		r.overtakes = 0
	}
	if next != nil {
		r.remove(next.key)
		return next.key, next.priority
	}
	key = r.line.pop().key
	delete(r.plain, key)
	return key, 0
}

// candidates returns the oldest key and the most urgent one. Nil stands for the
// first plain key.
func (r *readyKeys[K]) candidates() (oldest, urgent *rankedKey[K]) {
	if len(r.ranked) == 0 {
		return nil, nil
	}
	bySerial, serial := r.bySerial.Min()
	byPriority, _ := r.byPriority.Min()
	oldest, urgent = bySerial.Value, byPriority.Value
	if len(r.plain) == 0 {
		return oldest, urgent
	}
	first := r.line.at(0).serial
	if first < serial {
		oldest = nil
	}
	if urgent.priority < 0 || urgent.priority == 0 && first <= urgent.placed {
		urgent = nil
	}
	return oldest, urgent
}
