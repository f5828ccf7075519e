package drain_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/drain"
)

// The model counts whole seconds, and looks at everything after every step.
const modelQuiet, modelResume, modelBudget, modelLimit = 3, 4, 5, 7

type model struct {
	limited, waitForLongLived, checks bool

	now, quietFrom, limitFrom, shutdownAt int
	unready, held, final, completed       bool
	watchFrom, checkedAt                  int
	watching, sawDown, down               bool
	work, longLived                       []func()
	callers                               []*caller
}

type caller struct {
	*call
	kind drain.Call
}

func (m *model) join(c *caller) {
	if !m.unready {
		m.unready, m.quietFrom, m.completed = true, m.now, true
	}
	if m.completed {
		m.limitFrom, m.completed = m.now, false
	}
	if c.kind == drain.CallShutdown && !m.final {
		m.final, m.shutdownAt = true, m.now
	}
	m.held = m.held || c.kind == drain.CallDrain
	m.watching = false
	m.callers = append(m.callers, c)
}

func (c *caller) expect(t *testing.T, want error) {
	require.True(t, c.ended(), "%s should have ended with %v", c.kind, want)
	if c.kind == drain.CallPreStop && want != nil {
		want = errHookFailed
	}
	require.ErrorIs(t, c.err, want)
}

func (m *model) settle(t *testing.T) {
	idle := len(m.work) == 0 && m.now >= m.quietFrom+modelQuiet
	m.callers = slices.DeleteFunc(m.callers, func(c *caller) bool {
		budgetFrom := m.limitFrom
		if c.kind == drain.CallShutdown {
			budgetFrom = m.shutdownAt
		}
		streams := len(m.longLived) > 0 && (m.waitForLongLived || c.kind == drain.CallShutdown)
		switch {
		case idle && !streams:
			m.completed = true
			c.expect(t, nil)
		case (idle || m.limited && m.now >= m.limitFrom+modelLimit) && (!streams || m.now >= budgetFrom+modelBudget):
			c.expect(t, drain.ErrTimeout)
		default:
			require.False(t, c.ended(), "%s ended early, with %v", c.kind, c.err)
			return false
		}
		return true
	})
	m.completed = m.completed || idle && len(m.callers) == 0
	if m.unready && !m.held && !m.final && len(m.callers) == 0 && !m.watching {
		m.watching, m.watchFrom, m.checkedAt, m.sawDown = true, m.now, -1, false
	}
	if m.watching && m.checkedAt < m.now {
		m.checkedAt = m.now
		if m.checks && m.down {
			m.sawDown = true
		} else if m.sawDown || m.now >= m.watchFrom+modelResume {
			m.unready, m.watching = false, false
		}
	}
}

func endOne(ends []func()) []func() {
	if len(ends) == 0 {
		return nil
	}
	ends[0]()
	return ends[1:]
}

func (m *model) step(t *testing.T, d *drain.Drainer, app *application, op byte) {
	switch op % 20 {
	case 0:
		m.work, m.quietFrom = append(m.work, d.Begin()), m.now
	case 1, 2:
		m.work = endOne(m.work)
	case 3:
		m.longLived, m.quietFrom = append(m.longLived, d.BeginLongLived()), m.now
	case 4:
		m.longLived = endOne(m.longLived)
	case 5:
		m.join(&caller{start(t, d.Drain), drain.CallDrain})
	case 6, 7:
		m.join(&caller{start(t, preStop(d)), drain.CallPreStop})
	case 8:
		if op < 60 { // rare, since it is final
			m.join(&caller{start(t, d.Shutdown), drain.CallShutdown})
		}
	case 9:
		require.Equal(t, !m.final, d.Reset())
		if !m.final {
			for _, c := range m.callers {
				c.expect(t, drain.ErrReset)
			}
			m.callers, m.unready, m.held, m.watching = nil, false, false, false
		}
	case 10:
		if len(m.callers) > 0 {
			i := int(op) / 20 % len(m.callers)
			m.callers[i].cancel()
			m.callers[i].expect(t, context.Canceled)
			m.callers = slices.Delete(m.callers, i, i+1)
		}
	case 11, 12:
		m.down = !m.down
		app.down.Store(m.down)
	default:
		m.now++
		time.Sleep(time.Second)
	}
	synctest.Wait()
}

func FuzzDrainer(f *testing.F) {
	for seed := range uint64(64) {
		random, ops := rand.New(rand.NewPCG(seed, 0)), make([]byte, 200)
		for i := range ops {
			ops[i] = byte(random.Uint32())
		}
		f.Add(byte(seed), ops)
	}
	f.Fuzz(func(t *testing.T, options byte, ops []byte) {
		synctest.Test(t, func(t *testing.T) {
			m := &model{limited: options&1 != 0, waitForLongLived: options&2 != 0, checks: options&4 != 0}
			app := new(application)
			cfg := drain.Config{
				QuietPeriod: modelQuiet * time.Second, ResumeAfter: modelResume * time.Second,
				LongLivedTimeout: modelBudget * time.Second, HealthCheckPeriod: time.Second,
				WaitForLongLived: m.waitForLongLived,
			}
			if m.limited {
				cfg.DrainTimeout = modelLimit * time.Second
			}
			if m.checks {
				cfg.HealthCheck = app.check
			}
			d := newDrainer(t, cfg)
			for i, op := range ops[:min(len(ops), 500)] {
				m.step(t, d, app, op)
				m.settle(t)
				s := d.Snapshot()
				require.Equal(t, !m.unready, d.Ready(), "step %d", i)
				require.Equal(t, m.watching, s.State == drain.StateRestarting, "step %d", i)
				require.Equal(t, []int{len(m.work), len(m.longLived), len(m.callers)},
					[]int{s.InFlight, s.LongLived, s.Waiters}, "step %d", i)
			}
		})
	})
}
