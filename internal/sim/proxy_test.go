package sim

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"sync"
	"time"

	"github.com/podrig/podrig/drain"
	"github.com/podrig/podrig/pleg/podrun/podruntest"
)

var (
	requestServed   = newEvent("request served")
	requestInDrain  = newEvent("request arrived during a drain")
	requestOutlasts = newEvent("request outlasted the quiet period of a drain")
	longLivedWork   = newEvent("long-lived work")
	preStopDrained  = newEvent("preStop drained")
	preStopCutShort = newEvent("preStop cut short")
	drainCompleted  = newEvent("Drain completed")
	drainWasReset   = newEvent("Drain reset under its caller")
	proxyResumed    = newEvent("served again after a restart")
	proxyShutDown   = newEvent("Shutdown completed")
)

const quietPeriod = 2 * time.Second

// proxy is a drainer in front of the monitored static pod. It keeps its own
// record of the work that it has let in.
type proxy struct {
	run     *run
	drainer *drain.Drainer
	clients sync.WaitGroup

	mu   sync.Mutex
	work []*work
}

type work struct {
	arrived   time.Time
	longLived bool
	done      bool
}

func newProxy(r *run) *proxy {
	p := &proxy{run: r}
	p.drainer = must(drain.New(drain.Config{
		QuietPeriod: quietPeriod, LongLivedTimeout: 30 * time.Second, ResumeAfter: 8 * time.Second, HealthCheckPeriod: time.Second, Clock: r.clock,
		HealthCheck: func(context.Context) error {
			if app, wanted := r.app(); wanted && len(r.Runtime().Running(app.ID)) == 0 {
				return errors.New("connection refused")
			}
			return nil
		},
		Hooks: drain.Hooks{OnStateChange: func(from, to drain.State) {
			r.countIf(from == drain.StateRestarting && to == drain.StateServing, proxyResumed)
		}},
	}))
	return p
}

// serve is the work itself, which the drainer has already counted.
func (p *proxy) serve(took time.Duration, longLived bool) {
	w := &work{arrived: p.run.clock.Now(), longLived: longLived}
	p.mu.Lock()
	p.work = append(p.work, w)
	p.mu.Unlock()
	p.run.countIf(!p.drainer.Ready(), requestInDrain)
	p.run.sleep(context.Background(), took)
	s := p.drainer.Snapshot()
	p.run.countIf(!longLived && s.Waiters > 0 && s.QuietLeft == 0, requestOutlasts)
	p.mu.Lock()
	w.done = true
	p.mu.Unlock()
}

// checkDrained follows a drain that claims to be complete. Work that arrives in
// the same instant may have come just after it.
func (p *proxy) checkDrained(call drain.Call) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, w := range p.work {
		switch age := p.run.clock.Since(w.arrived); {
		case age == 0:
		case !w.done && (!w.longLived || call == drain.CallShutdown):
			p.run.Fail(earlyDrain, "%s left work that arrived %v ago", call, age)
		case age < quietPeriod:
			p.run.Fail(brokenPromise, "%s ended %v after an arrival, within the quiet period", call, age)
		}
	}
}

func get(ctx context.Context, h http.Handler) (status int) {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, must(http.NewRequestWithContext(ctx, http.MethodGet, "/", nil)))
	return w.Code
}

func (p *proxy) send(d dice) {
	took, longLived := d.upTo(pick(d.roll(), grid, time.Second, 4*quietPeriod)), d.chance(0.1)
	p.clients.Go(func() {
		if longLived {
			defer p.drainer.BeginLongLived()()
			p.run.count(longLivedWork)
			p.serve(2*took, true)
			return
		}
		app := http.HandlerFunc(func(http.ResponseWriter, *http.Request) { p.serve(took, false) })
		if status := get(context.Background(), p.drainer.Handler(app)); status != http.StatusOK {
			p.run.Fail(brokenPromise, "a request was answered with %d", status)
		}
		p.run.count(requestServed)
	})
}

// balance is a load balancer that is slow to take an unready pod out.
func (p *proxy) balance(ctx context.Context, d dice) {
	for d.pause(ctx, 3*time.Second) {
		if stray := d.chance(0.3); stray || p.drainer.Ready() {
			p.send(d)
		}
	}
}

func (p *proxy) preStop(ctx context.Context) {
	// A caller that has hung up hears no answer.
	if status := get(ctx, p.drainer.PreStopHandler()); status != http.StatusOK || ctx.Err() != nil {
		p.run.count(preStopCutShort)
		return
	}
	p.run.count(preStopDrained)
	p.checkDrained(drain.CallPreStop)
}

// failLiveness restarts the application's container alone, as the kubelet does.
func (p *proxy) failLiveness(ctx context.Context, d dice) {
	for d.pause(ctx, 80*time.Second) {
		grace, cancel := p.run.withTimeout(ctx, d.upTo(15*time.Second))
		p.preStop(grace)
		cancel()
		app, _ := p.run.app()
		p.run.Runtime().Exit(app.ID, "main", 1)
	}
}

// maintain is an operator who drains by hand, and may not wait for the end.
func (p *proxy) maintain(ctx context.Context, d dice) {
	for d.pause(ctx, 60*time.Second) {
		var caller sync.WaitGroup
		caller.Go(func() {
			err := p.drainer.Drain(ctx)
			p.run.countIf(errors.Is(err, drain.ErrReset), drainWasReset)
			if err == nil {
				p.run.count(drainCompleted)
				p.checkDrained(drain.CallDrain)
			}
		})
		d.pause(ctx, 10*time.Second)
		p.drainer.Reset()
		caller.Wait()
		if ctx.Err() != nil {
			p.drainer.Reset() // Drain may have begun after the first
		}
	}
}

func (p *proxy) shutDown(ctx context.Context, d dice) {
	for range 3 {
		p.send(d)
	}
	d.pause(ctx, time.Second)
	if p.run.ok(p.drainer.Shutdown(ctx)) {
		p.run.count(proxyShutDown)
		p.checkDrained(drain.CallShutdown)
	}
	p.clients.Wait()
}

// play serves until the faults stop, and then has to be ready, and to shut down.
func (p *proxy) play(storm context.Context) {
	var actors sync.WaitGroup
	for name, actor := range map[string]func(context.Context, dice){"balancer": p.balance, "liveness": p.failLiveness, "operator": p.maintain} {
		actors.Go(func() { actor(storm, p.run.dice(name)) })
	}
	actors.Wait()
	if !p.run.await(p.drainer.Ready) {
		p.run.Fail(podruntest.RuleConverges, "the drainer is not ready: %+v", p.drainer.Snapshot())
	}
	p.shutDown(context.Background(), p.run.dice("shutdown"))
	if s := p.drainer.Snapshot(); s.InFlight+s.LongLived+s.Waiters > 0 {
		p.run.Fail(recordLeft, "drain holds %+v", s)
	}
}
