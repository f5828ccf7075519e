package lifecycle

import "github.com/podrig/podrig/internal/list"

// claims are those on one exclusive name. It has several holders only when keys
// terminate out of turn. Until a shutdown, it has waiters only while it has a holder.
type claims[K comparable, V any] struct {
	holders int
	waiters list.List[*entry[K, V]]
}

func (w *Workers[K, V]) claimsLocked(name string) *claims[K, V] {
	c, ok := w.names[name]
	if !ok {
		c = new(claims[K, V])
		w.names[name] = c
	}
	return c
}

// requestNameLocked starts e once it is its turn to hold name.
func (w *Workers[K, V]) requestNameLocked(e *entry[K, V], name string) {
	e.name = name
	if name != "" {
		c := w.claimsLocked(name)
		if c.holders > 0 { //planted:name-not-awaited
			c.waiters.PushBack(&e.waiter, e)
			return
		}
		c.holders++
	}
	w.beginSyncingLocked(e)
}

// seizeNameLocked makes e a holder of name out of turn, in place of any claim that it had.
func (w *Workers[K, V]) seizeNameLocked(e *entry[K, V], name string) {
	if name != "" {
		w.claimsLocked(name).holders++ // first, or the release could start a waiter
	}
	w.releaseNameLocked(e)
	e.name = name
}

// releaseNameLocked drops e's claim, and starts the next waiter if the name is then free.
func (w *Workers[K, V]) releaseNameLocked(e *entry[K, V]) {
	name := e.name
	if name == "" {
		return
	}
	e.name = ""
	c := w.claimsLocked(name)
	if e.waiter.Queued() {
		e.waiter.Remove()
	} else {
		c.holders--
	}
	switch {
	case c.holders > 0:
	case c.waiters.Len() == 0:
		delete(w.names, name) //planted:name-kept
	case !w.shuttingDown:
		next := c.waiters.Front().Value
		next.waiter.Remove()
		c.holders++
		w.beginSyncingLocked(next)
	}
}
