package podcache

// Change is one write, as OnStore sees it. Old and New may be equal.
type Change[K comparable, V any] struct {
	Key      K
	Old, New V
	Added    bool // there was no value, and Old is zero
	Deleted  bool // there is no value now, and New is zero
}

// backlog holds the changes that OnStore has yet to see. For each key, one
// goroutine at a time is the reporter that takes them out, and the key is in
// the map for as long as it has one. Its owner's lock guards it.
type backlog[K comparable, V any] map[K][]Change[K, V]

// push adds a change, and tells the caller whether it has become the reporter.
func (b backlog[K, V]) push(change Change[K, V]) (mustReport bool) {
	queue, hasReporter := b[change.Key]
	b[change.Key] = append(queue, change)
	return !hasReporter
}

// pop returns key's oldest change. If there is none, the caller is the reporter no more.
func (b backlog[K, V]) pop(key K) (change Change[K, V], ok bool) {
	queue := b[key]
	if len(queue) == 0 {
		delete(b, key)
		return change, false
	}
	b[key] = queue[1:]
	return queue[0], true
}
