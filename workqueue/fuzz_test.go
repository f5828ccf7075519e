package workqueue_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/workqueue"
)

const (
	fuzzKeys      = 5
	fuzzOvertakes = 2
	fuzzExpiry    = 10 * time.Second
)

type modelKey struct {
	queued, inWork, removed, backoff bool
	priority, age, place             int
	due                              time.Duration // 0: not delayed
	duePriority, dueOrder            int
	failures                         int
	busyAt                           time.Duration
}

// model is the queue's contract, by linear search.
type model struct {
	keys           [fuzzKeys]modelKey
	now            time.Duration
	seq, overtakes int
}

func (m *model) next() int { m.seq++; return m.seq }

func (m *model) enqueue(k *modelKey, priority int) {
	if !k.queued {
		k.queued, k.priority, k.age, k.place = true, priority, m.next(), m.next()
	} else if priority > k.priority {
		k.priority, k.place = priority, m.next()
	}
}

func (m *model) add(k *modelKey, o options) {
	if o.RateLimited {
		switch {
		case k.removed:
			return
		case k.queued:
			o.After = 0
		case !k.backoff:
			delay := min(time.Second<<min(k.failures, 3), 4*time.Second)
			k.failures, k.backoff = k.failures+1, true
			if o.After <= 0 || delay < o.After {
				o.After = delay
			}
		case o.After <= 0:
			o.After = k.due - m.now
		}
	}
	now := o.After <= 0 || o.Merge && k.queued
	if k.due != 0 && (o.Merge || !now) {
		o.Priority = max(o.Priority, k.duePriority)
	}
	if now {
		if o.Merge {
			k.due, k.backoff = 0, false
		}
		m.enqueue(k, o.Priority)
		return
	}
	if k.duePriority = o.Priority; k.due == 0 || m.now+o.After < k.due {
		k.due, k.dueOrder = m.now+o.After, m.next()
	}
}

func (m *model) where(keep func(*modelKey) bool) (keys []int) {
	for i := range m.keys {
		if keep(&m.keys[i]) {
			keys = append(keys, i)
		}
	}
	return keys
}

func (m *model) ready() []int {
	return m.where(func(k *modelKey) bool { return k.queued && !k.inWork })
}

func (m *model) get() (key, priority int) {
	oldest := slices.MinFunc(m.ready(), func(a, b int) int { return m.keys[a].age - m.keys[b].age })
	key = slices.MinFunc(m.ready(), func(a, b int) int {
		return (m.keys[b].priority-m.keys[a].priority)<<20 + m.keys[a].place - m.keys[b].place
	})
	if m.overtakes++; key == oldest || m.overtakes > fuzzOvertakes {
		key, m.overtakes = oldest, 0
	}
	m.keys[key].queued, m.keys[key].inWork = false, true
	return key, m.keys[key].priority
}

func (m *model) promoteDue() {
	due := m.where(func(k *modelKey) bool { return k.due != 0 && k.due <= m.now })
	slices.SortFunc(due, func(a, b int) int { return m.keys[a].dueOrder - m.keys[b].dueOrder })
	for _, key := range due {
		k := &m.keys[key]
		k.due, k.backoff = 0, false
		m.enqueue(k, k.duePriority)
	}
}

func (k *modelKey) busy() bool { return k.queued || k.inWork || k.due != 0 }

func (m *model) tick() {
	m.now += time.Second
	for i := range m.keys {
		if k := &m.keys[i]; k.busy() {
			k.busyAt = m.now
		} else if m.now-k.busyAt >= fuzzExpiry {
			k.failures = 0
		}
	}
	m.promoteDue()
}

func (m *model) step(t *testing.T, q *queue, op, key, arg int) {
	k, delay := &m.keys[key], time.Duration(arg%4)*time.Second
	switch op {
	case 0, 1, 2:
		o := options{Priority: arg/4%4 - 1, RateLimited: op == 2, Merge: arg >= 192}
		if op != 0 {
			o.After = delay
		}
		q.AddWith(key, o)
		m.add(k, o)
		k.busyAt = m.now
	case 3, 4:
		if len(m.ready()) > 0 {
			key, priority, err := q.NextWithPriority(t.Context())
			require.NoError(t, err)
			wantKey, wantPriority := m.get()
			same(t, [2]int{wantKey, wantPriority}, [2]int{key, priority})
		}
	case 5, 6:
		if q.Done(key); k.inWork {
			k.inWork, k.removed, k.age, k.place = false, false, m.next(), m.next()
		}
	case 7:
		same(t, k.busy(), q.Remove(key))
		*k = modelKey{inWork: k.inWork, removed: k.inWork}
	case 8:
		same(t, k.due != 0, q.Reschedule(key, delay))
		if k.due != 0 {
			k.due, k.dueOrder = m.now+delay, m.next()
			m.promoteDue()
		}
	case 9:
		q.Forget(key)
		k.failures, k.backoff = 0, false
	default:
		for range arg % 12 {
			m.tick()
		}
		time.Sleep(time.Duration(arg%12) * time.Second)
		synctest.Wait()
	}
	if len(m.ready()) == 0 {
		m.overtakes = 0
	}
}

// same is require.Equal without its cost, which would be most of a fuzz run.
func same[T comparable](t *testing.T, want, got T) {
	if want != got {
		t.Helper()
		t.Fatalf("got %+v, want %+v", got, want)
	}
}

func FuzzQueue(f *testing.F) {
	random := rand.NewChaCha8([32]byte{})
	for range 40 {
		script := make([]byte, 210)
		_, _ = random.Read(script)
		f.Add(script)
	}
	f.Fuzz(func(t *testing.T, script []byte) {
		limiter, err := workqueue.NewExponential[int](workqueue.ExponentialConfig{InitialBackoff: time.Second, MaxBackoff: 4 * time.Second})
		require.NoError(t, err)
		bubble(t, config{RateLimiter: limiter, MaxOvertakes: fuzzOvertakes, FailureExpiry: fuzzExpiry}, func(t *testing.T, q *queue) {
			m := model{now: time.Second}
			script = script[:min(len(script), 600)]
			count := func(keep func(*modelKey) bool) int { return len(m.where(keep)) }
			for ; len(script) >= 3; script = script[3:] {
				m.step(t, q, int(script[0]%11), int(script[1]%fuzzKeys), int(script[2]))
				s := q.Snapshot()
				same(t, workqueue.Counts{
					Queued:  count(func(k *modelKey) bool { return k.queued }),
					Delayed: count(func(k *modelKey) bool { return k.due != 0 }),
					InWork:  count(func(k *modelKey) bool { return k.inWork }),
				}, s.Counts)
				same(t, count(func(k *modelKey) bool { return k.busy() || k.failures > 0 }), s.Records)
				same(t, len(m.ready()), q.Len())
				for key, k := range m.keys {
					same(t, k.failures, q.NumRequeues(key))
				}
			}
		})
	})
}
