package opexec

import (
	"math"
	"time"

	"github.com/podrig/podrig/internal/backoff"
	"github.com/podrig/podrig/internal/heap"
	"github.com/podrig/podrig/internal/table"
)

// failure is the backoff record of one key and name.
type failure struct {
	id     operationID
	count  int
	last   error
	until  time.Time
	expiry heap.Item[*failure] // not queued while a retry runs
}

func (f *failure) refusal() *BackoffError {
	return &BackoffError{Key: f.id.key, Name: f.id.name, Until: f.until, Failures: f.count, Err: f.last}
}

// failures holds the backoff records. It has no lock, clock or goroutine.
type failures struct {
	policy  backoff.Policy
	keepFor time.Duration // zero: for ever
	epoch   time.Time     // expiries count from here

	records  table.Map[operationID, *failure]
	expiries heap.Heap[*failure]
}

// active returns the record that holds id back at now, or nil.
func (fs *failures) active(id operationID, now time.Time) *failure {
	if fs.records.Len() == 0 {
		return nil
	}
	if f, ok := fs.records.Get(id); ok && now.Before(f.until) {
		return f
	}
	return nil
}

// pin stops id's record from expiring while it runs, or a slow operation would
// never get past its first backoff.
func (fs *failures) pin(id operationID, now time.Time) {
	if fs.records.Len() == 0 {
		return
	}
	fs.expire(now)
	if f, ok := fs.records.Get(id); ok {
		fs.expiries.Remove(&f.expiry)
	}
}

// unpin undoes pin, for a run that says nothing about the operation's health.
func (fs *failures) unpin(id operationID) {
	if f, ok := fs.records.Get(id); ok {
		fs.schedule(f)
	}
}

func (fs *failures) record(id operationID, err error, now time.Time) {
	f, ok := fs.records.Get(id)
	if !ok {
		f = &failure{id: id}
		f.expiry.Value = f
		fs.records.Set(id, f)
	}
	f.count++
	f.last = err
	f.until = now.Add(fs.policy.Delay(f.count))
	fs.schedule(f)
}

func (fs *failures) schedule(f *failure) {
	if fs.keepFor == 0 {
		return
	}
	at := min(f.until.Sub(fs.epoch), math.MaxInt64-fs.keepFor) + fs.keepFor // saturates
	fs.expiries.Set(&f.expiry, int64(at))
}

func (fs *failures) clear(id operationID) {
	if f, ok := fs.records.Get(id); ok {
		fs.records.Delete(id)
		fs.expiries.Remove(&f.expiry)
	}
}

// expire drops the records that are due, and returns when the next one is.
func (fs *failures) expire(now time.Time) (next time.Time, ok bool) {
	for fs.expiries.Len() > 0 {
		item, at := fs.expiries.Min()
		next = fs.epoch.Add(time.Duration(at))
		if next.After(now) {
			return next, true
		}
		fs.clear(item.Value.id)
	}
	return time.Time{}, false
}
