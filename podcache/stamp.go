package podcache

import "time"

// Stamp marks the start of a read. It is only good for the Cache whose Begin
// made it. The zero Stamp marks no read, and changes nothing.
type Stamp struct {
	at  time.Time
	seq uint64 // orders stamps, since instants tie
}

// Time is when the read began.
func (s Stamp) Time() time.Time { return s.at }

// after reports whether s marks a read that began strictly after t.
func (s Stamp) after(t time.Time) bool { return s.seq != 0 && s.at.After(t) }

// Begin returns the stamp for a read that is about to start.
func (c *Cache[K, V]) Begin() Stamp {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.begin()
}

func (c *Cache[K, V]) begin() Stamp {
	c.seq++
	return Stamp{at: c.clock.Now(), seq: c.seq}
}
