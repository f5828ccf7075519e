package podcache

// Change is one write, as OnStore sees it. Old and New may be equal.
type Change[K comparable, V any] struct {
	Key      K
	Old, New V
	Added    bool // there was no value, and Old is zero
	Deleted  bool // there is no value now, and New is zero
}

// Set stores what the read begun at s saw. It returns false, and stores
// nothing, if something newer is known.
func (c *Cache[K, V]) Set(key K, value V, s Stamp) bool { return c.write(key, value, true, s) }

// Delete is Set for a read that found key absent.
func (c *Cache[K, V]) Delete(key K, s Stamp) bool {
	var none V
	return c.write(key, none, false, s)
}

// Invalidate keeps UpdateTime from vouching for key until a read begun at s or
// later is stored. The cache's Refresher, if it has one, loads the key.
func (c *Cache[K, V]) Invalidate(key K, s Stamp) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.invalidate(key, s)
	c.notify(key)
}

// UpdateTime records that the read begun at s confirmed the value or absence of
// every key that is valid and was stored before s. Invalidate, Set or Delete
// the keys that it found changed first.
func (c *Cache[K, V]) UpdateTime(s Stamp) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.updateTime(s)
}

func (c *Cache[K, V]) write(key K, value V, present bool, s Stamp) bool {
	c.mu.Lock()
	accepted, report := c.store(key, value, present, s)
	c.notify(key)
	c.mu.Unlock()
	if report {
		c.report(key)
	}
	return accepted
}

// store also says whether the caller has to call report once it has unlocked.
func (c *Cache[K, V]) store(key K, value V, present bool, s Stamp) (accepted, report bool) {
	old := c.current(key)
	if s.seq == 0 || s.seq < max(old.fresh.seq, old.floor) {
		return false, false
	}
	r := record[V]{fresh: s, stored: c.seq, present: present, value: value}
	if s.seq < old.needs {
		r.needs = old.needs
	}
	c.publish(key, r)
	value, err := r.result()
	c.release(key, s, value, err)
	c.dropTombstones()

	if c.onStore == nil || !old.present && !present {
		return true, false
	}
	queue, reporting := c.unreported.Get(key)
	c.unreported.Set(key, append(queue, Change[K, V]{
		Key: key, Old: old.value, New: value, Added: !old.present, Deleted: !present,
	}))
	return true, !reporting
}

// report calls OnStore until key has no change left.
func (c *Cache[K, V]) report(key K) {
	finished := false
	defer func() {
		if !finished { // OnStore did not return, and other writers rely on this goroutine
			c.report(key)
		}
	}()
	for {
		c.mu.Lock()
		queue, _ := c.unreported.Get(key)
		if finished = len(queue) == 0; finished {
			c.unreported.Delete(key)
			c.mu.Unlock()
			return
		}
		c.unreported.Set(key, queue[1:])
		c.mu.Unlock()
		c.onStore(queue[0])
	}
}

func (c *Cache[K, V]) invalidate(key K, s Stamp) {
	if e := c.entry(key); s.seq == 0 || e != nil && e.fresh.seq >= s.seq {
		return
	}
	r := c.current(key)
	r.needs = max(r.needs, s.seq)
	c.publish(key, r)
}

func (c *Cache[K, V]) updateTime(s Stamp) {
	if s.seq <= c.confirmed.Load().seq {
		return
	}
	c.confirmed.Store(&s)
	c.dropTombstones()
	c.releaseConfirmed(s)
}

func (c *Cache[K, V]) notify(key K) {
	if c.replan != nil {
		c.replan(key)
	}
}
