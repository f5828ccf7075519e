package lifecycle

import "container/list"

// claims are those on one exclusive name. It has several holders only when keys
// terminate out of turn, and waiters only while it has a holder.
type claims struct {
	holders int
	waiters list.List
}

func (w *Workers[K, V]) claimsOn(name string) *claims {
	c, ok := w.names.Get(name)
	if !ok {
		c = new(claims)
		w.names.Set(name, c)
	}
	return c
}

// request starts l once it is its turn to hold name.
func (w *Workers[K, V]) request(l *life[K, V], name string) {
	if l.name = name; name != "" {
		c := w.claimsOn(name)
		if c.holders > 0 {
			l.place = c.waiters.PushBack(l)
			return
		}
		c.holders++
	}
	w.beginSyncing(l)
}

// seize makes l a holder of name out of turn, in place of any claim that it had.
func (w *Workers[K, V]) seize(l *life[K, V], name string) {
	if name != "" {
		w.claimsOn(name).holders++ // first, or the release could start a waiter
	}
	w.release(l)
	l.name = name
}

// release drops l's claim, and starts the next waiter if the name is then free.
func (w *Workers[K, V]) release(l *life[K, V]) {
	name := l.name
	if name == "" {
		return
	}
	c := w.claimsOn(name)
	if l.place != nil {
		c.waiters.Remove(l.place)
	} else {
		c.holders--
	}
	l.name, l.place = "", nil
	switch {
	case c.holders > 0:
	case c.waiters.Len() == 0:
		w.names.Delete(name)
	default:
		next := c.waiters.Remove(c.waiters.Front()).(*life[K, V])
		next.place = nil
		c.holders++
		w.beginSyncing(next)
	}
}
