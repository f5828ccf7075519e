// Package podcachetest has a scriptable source, for testing code that reads a
// podcache.Cache.
//
//	source := podcachetest.NewSource(cache) // give it to podcache.NewRefresher
//	source.Set("web", "running")
//	source.FailLoad("db", errBroken)        // FailChanged fails the refresh
//	release := source.HangLoad("job")       // HangChanged holds it up
//
// [Source.LoadCalls] and [Source.ChangedCalls] count what the refresher did. The package
// does not import testing, and works under testing/synctest and with any clock.
package podcachetest

import (
	"context"
	"sync"

	"github.com/podrig/podrig/internal/fault"
	"github.com/podrig/podrig/podcache"
)

// Source is a podcache.Source in memory. It is safe for concurrent use. A call
// answers from the values at its start, so one that was held up is stale.
type Source[K, V comparable] struct {
	cache podcache.Reader[K, V]

	// mu guards the fields below.
	mu      sync.Mutex
	keys    []K // every key ever set, oldest first
	values  map[K]value[V]
	loads   map[K]*script
	changed script
}

type value[V comparable] struct {
	v       V
	present bool
}

// script is what happens to one kind of call.
type script struct {
	calls int
	err   error
	hang  *fault.Hang // nil if none was asked for
}

// NewSource returns an empty source, whose Changed compares with cache.
func NewSource[K, V comparable](cache podcache.Reader[K, V]) *Source[K, V] {
	return &Source[K, V]{cache: cache, values: map[K]value[V]{}, loads: map[K]*script{}}
}

// Set gives key a value.
func (s *Source[K, V]) Set(key K, v V) { s.set(key, value[V]{v, true}) }

// Delete makes key absent.
func (s *Source[K, V]) Delete(key K) { s.set(key, value[V]{}) }

func (s *Source[K, V]) set(key K, v value[V]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, known := s.values[key]; !known {
		s.keys = append(s.keys, key)
	}
	s.values[key] = v
}

// FailLoad makes loads of key return err from now on. Nil ends that.
func (s *Source[K, V]) FailLoad(key K, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.scriptLocked(key).err = err
}

// FailChanged makes Changed return err from now on. Nil ends that.
func (s *Source[K, V]) FailChanged(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.changed.err = err
}

// HangLoad makes loads of key block until release is called or their context ends.
func (s *Source[K, V]) HangLoad(key K) (release func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.scriptLocked(key).startHang()
}

// HangChanged makes Changed block until release is called or its context ends.
func (s *Source[K, V]) HangChanged() (release func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.changed.startHang()
}

// LoadCalls returns how many loads of key have begun.
func (s *Source[K, V]) LoadCalls(key K) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.scriptLocked(key).calls
}

// ChangedCalls returns how many calls of Changed have begun.
func (s *Source[K, V]) ChangedCalls() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.changed.calls
}

// Changed implements podcache.Source. Of the keys that were ever given to Set
// or Delete, it names those that differ from the cache, oldest first.
func (s *Source[K, V]) Changed(ctx context.Context) ([]K, error) {
	s.mu.Lock()
	s.changed.calls++
	call, keys := s.changed, s.keys
	values := make([]value[V], len(keys))
	for i, key := range keys {
		values[i] = s.values[key]
	}
	s.mu.Unlock()
	if err := call.play(ctx); err != nil {
		return nil, err
	}
	var changed []K
	for i, key := range keys {
		if v, err := s.cache.Get(key); values[i] != (value[V]{v, err == nil}) {
			changed = append(changed, key)
		}
	}
	return changed, nil
}

// Load implements podcache.Source.
func (s *Source[K, V]) Load(ctx context.Context, key K) (none V, err error) {
	s.mu.Lock()
	s.scriptLocked(key).calls++
	call, v := *s.scriptLocked(key), s.values[key]
	s.mu.Unlock()
	if err := call.play(ctx); err != nil {
		return none, err
	}
	if !v.present {
		return none, podcache.ErrNotFound
	}
	return v.v, nil
}

func (s *Source[K, V]) scriptLocked(key K) *script {
	if s.loads[key] == nil {
		s.loads[key] = new(script)
	}
	return s.loads[key]
}

func (s *script) startHang() (release func()) {
	s.hang = fault.NewHang()
	return s.hang.Release
}

func (s script) play(ctx context.Context) error {
	if err := s.hang.Wait(ctx); err != nil {
		return err
	}
	return s.err
}
