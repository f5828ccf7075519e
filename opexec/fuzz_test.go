package opexec_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/opexec"
)

// job is one call, as the model sees it.
type job struct {
	id
	inline  bool
	queued  int // the step at which it joined the line; 0 while it sits out a backoff
	running bool
	began   atomic.Bool
	ended   atomic.Bool
	finish  func(error)
	cancel  context.CancelFunc
}

type id struct {
	key  opexec.Key
	name string
}

type record struct {
	failures int
	until    time.Time
}

// model checks an executor by looking at every pair of jobs. Where the contract
// leaves a choice, such as among calls whose backoffs end together, it accepts any.
type model struct {
	*testing.T
	e       *opexec.Executor
	cfg     opexec.Config
	step    int
	jobs    []*job
	records map[id]record
}

func conflict(a, b opexec.Key) bool {
	return a.Volume == b.Volume &&
		(a.Node == b.Node || a.Node == "" || b.Node == "") && (a.Pod == b.Pod || a.Pod == "" || b.Pod == "")
}

func (m *model) count(match func(*job) bool) (n int) {
	for _, j := range m.jobs {
		if match(j) {
			n++
		}
	}
	return n
}

func (m *model) full(k opexec.Key) bool {
	all := m.count(func(j *job) bool { return j.running })
	onNode := m.count(func(j *job) bool { return j.running && j.key.Node == k.Node })
	return m.cfg.MaxRunning > 0 && all >= m.cfg.MaxRunning ||
		m.cfg.MaxRunningPerNode > 0 && k.Node != "" && onNode >= m.cfg.MaxRunningPerNode
}

func (m *model) ahead(j *job, before int) bool {
	return m.count(func(o *job) bool {
		return o != j && conflict(o.key, j.key) && (o.running || o.queued > 0 && o.queued < before)
	}) > 0
}

func (m *model) backingOff(j *job) bool { return time.Now().Before(m.records[j.id].until) }

func (m *model) submit(how byte, j *job) {
	result := make(chan error, 1)
	j.finish = func(err error) { result <- err }
	op := opexec.Operation{Key: j.key, Name: j.name, Func: func(context.Context) error {
		j.began.Store(true)
		return <-result
	}}
	var want, err error
	conflicts := m.ahead(j, m.step)
	_, pending := m.e.Pending(j.key)
	require.Equal(m, conflicts, pending)
	if conflicts || m.full(j.key) {
		want = opexec.ErrBusy
	} else if how == 0 && m.backingOff(j) {
		want = opexec.ErrBackoff
	}
	switch how {
	case 0:
		_, err = m.e.Start(m.Context(), op)
	case 1:
		var unlock func()
		unlock, err = m.e.TryLock(j.key, j.name)
		j.inline, j.finish = true, func(error) { unlock() }
		j.began.Store(true)
	default:
		var ctx context.Context
		ctx, j.cancel = context.WithCancel(m.Context())
		go func() { _ = m.e.Do(ctx, op); j.ended.Store(true) }()
		want = nil
	}
	require.ErrorIs(m, err, want)
	if err == nil {
		m.jobs = append(m.jobs, j)
	}
}

func (m *model) end(i int, err error) {
	j := m.jobs[i]
	m.jobs = slices.Delete(m.jobs, i, i+1)
	if !j.running {
		j.cancel()
		synctest.Wait()
		require.True(m, j.ended.Load() && !j.began.Load())
		return
	}
	if r := m.records[j.id]; !j.inline && err != nil {
		m.records[j.id] = record{r.failures + 1, time.Now().Add(time.Second << min(r.failures, 2))}
	} else if !j.inline {
		delete(m.records, j.id)
	}
	j.finish(err)
}

func (m *model) check(fresh *job) {
	synctest.Wait()
	for _, j := range m.jobs {
		if j.queued == 0 && (!m.backingOff(j) || j == fresh && j.inline) {
			j.queued = m.step
		}
	}
	// One that is backing off leaves the line when its turn comes.
	for again := true; again; {
		again = false
		for _, j := range m.jobs {
			if j.queued > 0 && !j.began.Load() && m.backingOff(j) && !m.ahead(j, j.queued) {
				j.queued, again = 0, true
			}
		}
	}
	for _, j := range m.jobs {
		if j.began.Load() && !j.running {
			require.False(m, m.ahead(j, j.queued), "%v overlapped or overtook", j.id)
			require.False(m, m.full(j.key), "%v passed a limit", j.id)
			require.False(m, m.backingOff(j) && !j.inline, "%v ignored its backoff", j.id)
			j.running = true
		}
	}
	for _, j := range m.jobs {
		if j.queued > 0 && !j.running {
			require.True(m, m.ahead(j, j.queued+1) || m.full(j.key), "%v waits for nothing", j.id)
		}
	}
	s := m.e.Snapshot()
	require.Len(m, s.Running, m.count(func(j *job) bool { return j.running }))
	require.Len(m, s.Waiting, m.count(func(j *job) bool { return j.queued > 0 && !j.running }))
	got := make(map[id]record)
	for _, b := range s.Backoffs {
		got[id{b.Key, b.Name}] = record{b.Failures, b.Until}
	}
	require.Equal(m, m.records, got)
}

func (m *model) apply(action, arg byte) {
	m.step++
	parts := []string{"", "a", "b"}
	j := &job{id: id{opexec.Key{Volume: parts[1+arg/18%4/3], Node: parts[arg%3], Pod: parts[arg/3%3]}, parts[arg/9%2]}}
	// Calls that wake together join the line in any order, so at most one may sleep.
	for i := len(m.jobs) - 1; i >= 0; i-- {
		if m.jobs[i].queued == 0 && m.count(func(o *job) bool { return o.queued == 0 }) > 1 {
			m.end(i, nil)
		}
	}
	switch action %= 10; {
	case action < 5:
		m.submit(action, j)
	case action < 8 && len(m.jobs) > 0:
		m.end(int(arg)%len(m.jobs), []error{nil, errBoom, errors.New("other")}[action-5])
	case action == 8:
		time.Sleep(time.Second)
	case action == 9:
		m.e.Forget(j.key, j.name)
		delete(m.records, j.id)
	}
	m.check(j)
}

func FuzzExecutor(f *testing.F) {
	for seed := range uint8(36) {
		script := make([]byte, 400)
		_, _ = rand.NewChaCha8([32]byte{seed}).Read(script)
		for i := 1; seed%2 == 0 && i < len(script); i += 2 {
			script[i] %= 4 // few keys, so that backoffs are met
		}
		f.Add(seed, script)
	}
	f.Fuzz(func(t *testing.T, limits uint8, script []byte) {
		cfg := opexec.Config{
			MaxRunning: int(limits / 3 % 4), MaxRunningPerNode: int(limits % 3),
			InitialBackoff: time.Second, MaxBackoff: 4 * time.Second, NoJitter: true,
		}
		bubble(t, cfg, func(t *testing.T, e *opexec.Executor) {
			m := &model{T: t, e: e, cfg: cfg, records: make(map[id]record)}
			for i := 0; i+1 < min(len(script), 600); i += 2 {
				m.apply(script[i], script[i+1])
			}
			for len(m.jobs) > 0 {
				m.apply(5, 0)
			}
			time.Sleep(time.Hour)
			require.Zero(t, e.Snapshot())
		})
	})
}
