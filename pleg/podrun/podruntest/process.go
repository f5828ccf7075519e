package podruntest

import (
	"context"
	"errors"
	"time"

	"github.com/podrig/podrig/internal/guard"
)

// process is one start of the agent.
type process[C any] struct {
	*World[C]
	bootedAt time.Time
	alive    context.Context // ends when it crashes or returns
	kill     context.CancelFunc
	stop     context.CancelFunc // ends the agent's own context

	stopping bool          // it has been asked to end
	faulted  bool          // one of its calls has met a fault
	downtime time.Duration // until the next starts

	calls     int // since countedAt
	countedAt time.Time
}

// callsPerMinute is more than an agent makes unless it calls in a loop with no pause.
const callsPerMinute = 6000

// supervise starts the agent again whenever it has ended, until ctx does.
func (w *World[C]) supervise(ctx context.Context, p *process[C], agent Agent[C]) {
	for {
		<-p.alive.Done()

		w.mu.Lock()
		if p.stopping {
			w.shutDownAt = w.now()
		}
		downtime := p.downtime
		w.mu.Unlock()
		if !w.sleep(ctx, downtime) {
			return
		}
		w.Note("a new agent starts")
		p = w.boot(agent)
	}
}

func (w *World[C]) boot(agent Agent[C]) *process[C] {
	w.mu.Lock()
	defer w.mu.Unlock()
	p := &process[C]{World: w, bootedAt: w.now(), downtime: downtimes[0]}
	p.alive, p.kill = context.WithCancel(w.ctx)
	ctx, stop := context.WithCancel(p.alive)
	w.agent, p.stop = p, stop
	w.goroutines.Go(func() {
		w.sleep(ctx, time.Microsecond) // so that it races with no step
		err := guard.Call(func() error { return agent(ctx, newNode(p)) })
		w.mu.Lock()
		defer w.mu.Unlock()
		p.exited(err)
	})
	return p
}

func (p *process[C]) exited(err error) {
	var panicked *guard.PanicError
	switch {
	case p.alive.Err() != nil:
	case errors.As(err, &panicked), !p.stopping && !p.faulted:
		p.fail(RuleAgentSurvives, "the agent has ended, with the error %v", err)
	case !p.stopping:
		p.note("the agent gives up: %v", err)
	}
	p.kill()
}

// crash cuts the process off from the world. Its context ends too, but only so that its
// goroutines do: whatever they do on their way out has no effect.
func (p *process[C]) crash(downtime time.Duration) {
	p.downtime = downtime
	p.kill()
}

func (p *process[C]) countCall(c Call) {
	p.progress.Add(1)
	p.result.Calls++
	if c.At.Sub(p.countedAt) > time.Minute {
		p.calls, p.countedAt = 0, c.At
	}
	if p.calls++; p.calls > callsPerMinute {
		p.fail(RuleNoSpin, "the agent has made %d calls in %s, and the last is %s", p.calls, c.At.Sub(p.countedAt).Round(time.Second), c)
	}
}
