package podrun

import (
	"bytes"
	"context"
	"maps"
	"sync"
)

// Store keeps a Runner's records across restarts. [OpenFolder] returns one for real use,
// and a [MemoryStore] suits tests.
//
// Keys are short, and have only letters, digits and "-". Calls for one key never overlap. A
// call takes effect whole or not at all, and not after it has returned. The records hold the
// pods' specs, and so their secrets.
//
// The Runner's keys are "pod-" and 24 hexadecimal digits. It leaves any other alone.
type Store interface {
	// Load returns every record by its key. One that is damaged may be empty.
	Load(ctx context.Context) (map[string][]byte, error)
	// Save returns nil once the record would survive a power cut.
	Save(ctx context.Context, key string, record []byte) error
	// Delete returns nil for an unknown key.
	Delete(ctx context.Context, key string) error
}

// MemoryStore is a Store that lasts as long as the process. Its zero value is empty.
type MemoryStore struct {
	mu      sync.Mutex
	records map[string][]byte
}

// Load implements [Store].
func (s *MemoryStore) Load(context.Context) (map[string][]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.records), nil
}

// Save implements [Store].
func (s *MemoryStore) Save(_ context.Context, key string, record []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.records == nil {
		s.records = map[string][]byte{}
	}
	s.records[key] = bytes.Clone(record)
	return nil
}

// Delete implements [Store].
func (s *MemoryStore) Delete(_ context.Context, key string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.records, key)
	return nil
}
