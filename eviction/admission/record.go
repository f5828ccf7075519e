package admission

import (
	"context"
	"time"

	"github.com/podrig/podrig/eviction"
)

// record is what is known of a pod, from Adopt or Update until it has ended.
type record[K ~string, V any] struct {
	key   K
	place place

	// Only the pod's calls use these, and they never overlap.
	admitted bool
	value    V    // the last that was admitted
	asked    *V   // the value of the last Sync, admitted or not; nil before the first
	synced   bool // the handler's Sync has been called since the pod last stopped

	// Workers.mu guards these. Once there is a run, only the pod's calls write them.
	run         *run // nil until the first call
	adopted     bool
	orphanCause error    // why it ends, if it was adopted and is not wanted
	request     *request // nil unless the pod, or a change to it, waits for admission
	arrival     uint64   // the order in which pods first had their turn
	backoff     returnBackoff
}

// request is a pod's wish to be admitted, from when it first asks until it is.
type request struct {
	pod     eviction.Pod
	rank    int64
	running bool // the pod runs, and asks for a change
	since   time.Time
	refusal eviction.RejectionError // the latest, if any
	parked  bool                    // it is in Workers.parked, and does not ask until it is woken
	retried bool                    // it has been refused once although it seemed to fit
}

// run is one start of a pod, from its request for admission until it has stopped. A pod
// that returns has a new one. Workers.mu guards its fields.
type run struct {
	serial   uint64 // the pod's eviction.Pod.Serial
	critical bool   // as last admitted
	began    time.Time

	stopped chan struct{} // closed once Terminating has succeeded
	cleaned chan struct{} // closed once a call of Terminated has returned

	// These are for Config.Wait, where lifecycle does not hear of an eviction.
	cause    *EvictedError // nil until it is evicted
	deadline time.Time
	cancel   context.CancelCauseFunc // of the latest call
}

func (w *Workers[K, V]) newRunLocked() *run {
	w.counter++
	return &run{serial: w.counter, stopped: make(chan struct{}), cleaned: make(chan struct{})}
}

// recordLocked returns the record of key, which it makes if there is none.
func (w *Workers[K, V]) recordLocked(key K) *record[K, V] {
	r, known := w.records[key]
	if !known {
		r = &record[K, V]{key: key}
		w.records[key] = r
	}
	return r
}

// begin returns the record for a call, with a run.
func (w *Workers[K, V]) begin(key K) *record[K, V] {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.beginLocked(key)
}

func (w *Workers[K, V]) beginLocked(key K) *record[K, V] {
	r := w.recordLocked(key)
	if r.run == nil {
		r.run = w.newRunLocked()
	}
	return r
}
