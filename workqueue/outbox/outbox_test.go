package outbox_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/internal/logtest"
	"github.com/podrig/podrig/workqueue/outbox"
)

type (
	box    = outbox.Outbox[int, int]
	change = outbox.Change[int, int]
	sender = outbox.SenderFunc[int, int]
)

// The defaults, and what a send to a peer takes.
const (
	workers    = 4
	maxBackoff = time.Minute
	latency    = 10 * time.Millisecond
)

var errDown = errors.New("connection refused")

// peer is a control plane that refuses negative keys. It fails the test if the sends
// of a key overlap or go back to a lower value.
type peer struct {
	t       *testing.T
	refusal func(ctx context.Context) error

	mu          sync.Mutex // guards the fields below
	down        bool
	values      map[int]int
	sending     map[int]bool
	calls       int
	mostAtOnce  int
	lastArrival time.Time
}

func (p *peer) Send(ctx context.Context, c change) error {
	p.locked(func() {
		assert.False(p.t, p.sending[c.Key], "the sends of key %d overlap", c.Key)
		p.sending[c.Key] = true
		p.calls++
		p.mostAtOnce = max(p.mostAtOnce, len(p.sending))
	})
	defer p.locked(func() { delete(p.sending, c.Key) })
	time.Sleep(latency)
	if c.Key < 0 {
		return p.refusal(ctx)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.down:
		return errDown
	case c.Deleted:
		delete(p.values, c.Key)
	default:
		assert.GreaterOrEqual(p.t, c.Value, p.values[c.Key])
		p.values[c.Key] = c.Value
	}
	p.lastArrival = time.Now()
	return nil
}

func (p *peer) locked(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	f()
}

func (p *peer) setDown(down bool) { p.locked(func() { p.down = down }) }

// takeCounts returns the counts since its last call.
func (p *peer) takeCounts() (calls, mostAtOnce int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	calls, mostAtOnce = p.calls, p.mostAtOnce
	p.calls, p.mostAtOnce = 0, 0
	return calls, mostAtOnce
}

// requireWithin lets limit pass, and then requires that the peer has exactly want.
func (p *peer) requireWithin(limit time.Duration, want map[int]int) {
	p.t.Helper()
	time.Sleep(limit)
	synctest.Wait()
	p.locked(func() { require.True(p.t, maps.Equal(want, p.values), "the peer has %v", p.values) })
}

func newBox(t *testing.T, s outbox.Sender[int, int], cfg outbox.Config) *box {
	t.Helper()
	o, err := outbox.New(s, cfg)
	require.NoError(t, err)
	return o
}

// run starts Run, and returns a function that stops it and waits.
func run(t *testing.T, o *box) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(t, o.Run(ctx)) })
	return func() {
		cancel()
		running.Wait()
	}
}

func newPeer(t *testing.T) *peer {
	refusal := func(context.Context) error { return errors.New("invalid") }
	return &peer{t: t, refusal: refusal, values: map[int]int{}, sending: map[int]bool{}}
}

// bubble runs f in virtual time, with a running outbox.
func bubble(t *testing.T, cfg outbox.Config, f func(t *testing.T, o *box, p *peer)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		p := newPeer(t)
		o := newBox(t, p, cfg)
		defer run(t, o)()
		f(t, o, p)
	})
}

// churn changes that many keys every 30s for d, and returns their latest values.
func churn(o *box, keys int, d time.Duration) map[int]int {
	latest := map[int]int{}
	for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(30 * time.Second) {
		for key := range keys {
			latest[key]++
			o.Put(key, latest[key])
		}
	}
	return latest
}

func sendTime(keys int) time.Duration { return time.Duration(keys/workers+workers+keys/20) * latency }

func flushFor(t *testing.T, o *box, d time.Duration) ([]change, error) {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	defer cancel()
	return o.Flush(ctx)
}

func TestCallsInAnOutageDoNotGrowWithTheKeys(t *testing.T) {
	for _, keys := range []int{1, 2, 10, 100, 1000} {
		bubble(t, outbox.Config{}, func(t *testing.T, o *box, p *peer) {
			p.setDown(true)
			churn(o, keys, time.Minute)
			first, _ := p.takeCounts()
			churn(o, keys, 24*time.Minute)
			rest, mostAtOnce := p.takeCounts()
			t.Logf("%d keys: %d calls in 25 minutes", keys, first+rest)
			require.LessOrEqual(t, first+rest, 72) // two a minute, and the shorter waits at first
			if keys >= 3 {
				require.Equal(t, 1, mostAtOnce)
			}
		})
	}
}

func TestLatestValuesArriveWithinOneMaxBackoffOfAnOutage(t *testing.T) {
	for _, keys := range []int{1, 2, 5, 1000} {
		bubble(t, outbox.Config{}, func(t *testing.T, o *box, p *peer) {
			p.setDown(true)
			latest := churn(o, keys, 25*time.Minute)
			p.setDown(false)
			p.takeCounts()
			back := time.Now()
			p.requireWithin(maxBackoff+sendTime(keys), latest)
			calls, _ := p.takeCounts()
			require.InDelta(t, keys, calls, 1, "each key is sent once")
			require.Zero(t, o.Len())
			t.Logf("%d keys: delivered %v after the outage", keys, p.lastArrival.Sub(back))
		})
	}
}

func TestAPoisonedKeyDoesNotProlongAnOutage(t *testing.T) {
	for end := time.Duration(0); end < 3*time.Minute; end += 7 * time.Second {
		bubble(t, outbox.Config{}, func(_ *testing.T, o *box, p *peer) {
			p.setDown(true)
			o.Put(-1, 1)
			latest := churn(o, 3, 5*time.Minute)
			time.Sleep(end)
			p.setDown(false)
			p.requireWithin(maxBackoff+sendTime(4), latest)
		})
	}
}

func TestPoisonedKeysDelayNoOther(t *testing.T) {
	for name, c := range map[string]struct {
		poisoned int
		refusal  func(context.Context) error
	}{
		"fails":      {1, func(context.Context) error { return errDown }},
		"hangs":      {1, func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }},
		"panics":     {1, func(context.Context) error { panic("broken") }},
		"many of it": {40, func(context.Context) error { return fmt.Errorf("400: %w", outbox.ErrRejected) }},
	} {
		t.Run(name, func(t *testing.T) {
			cfg := outbox.Config{Hooks: outbox.Hooks{OnOutage: func(bool) { t.Error("the peer was blamed") }}}
			bubble(t, cfg, func(t *testing.T, o *box, p *peer) {
				p.refusal = c.refusal
				latest := map[int]int{}
				for round := range 3 {
					for key := -c.poisoned; key < 1000; key++ {
						o.Put(key, round)
						if key >= 0 {
							latest[key] = round
						}
					}
					p.requireWithin(1000*latency/(workers-1)+sendTime(2*c.poisoned), latest)
					time.Sleep(5 * time.Minute)
				}
				require.Equal(t, c.poisoned, o.Len())
			})
		})
	}
}

func TestANewKeyGoesAtOnceWhenBadKeysLookLikeAnOutage(t *testing.T) {
	bubble(t, outbox.Config{}, func(t *testing.T, o *box, p *peer) {
		for key := -3; key < 0; key++ {
			o.Put(key, 1)
		}
		time.Sleep(time.Hour)
		require.True(t, o.Snapshot().Outage)
		o.Put(1, 1)
		p.requireWithin(2*latency, map[int]int{1: 1})
		time.Sleep(time.Hour)
		require.False(t, o.Snapshot().Outage, "the same keys are not held against the peer twice")
	})
}

func TestRetriesThatHangLeaveWorkersForTheRest(t *testing.T) {
	bubble(t, outbox.Config{OutageAfter: math.MaxInt}, func(_ *testing.T, o *box, p *peer) {
		p.refusal = func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }
		for key := -20; key < 0; key++ {
			o.Put(key, 1)
		}
		time.Sleep(time.Hour)
		o.Put(1, 1)
		p.requireWithin(latency, map[int]int{1: 1})
	})
}

func TestFlushSaysWhatWasNotDelivered(t *testing.T) {
	for _, stopRunFirst := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			p := newPeer(t)
			o := newBox(t, p, outbox.Config{})
			stop := run(t, o)
			defer stop()
			p.setDown(true)
			latest := churn(o, 1000, 5*time.Minute)
			if stopRunFirst {
				stop()
			}
			o.Delete(-1)
			want := []change{{Key: -1, Deleted: true}}
			for key, value := range latest {
				want = append(want, change{Key: key, Value: value})
			}
			undelivered, err := flushFor(t, o, 5*time.Second)
			require.ErrorIs(t, err, context.DeadlineExceeded)
			require.ErrorContains(t, err, "1001 undelivered")
			require.Equal(t, byKey(want), byKey(undelivered))

			time.Sleep(5 * time.Minute)
			p.setDown(false) // and Flush does not wait for the next probe
			undelivered, err = flushFor(t, o, 5*time.Second)
			require.Error(t, err)
			require.Equal(t, want[:1], undelivered)
			p.requireWithin(0, latest)
		})
	}
}

func byKey(changes []change) map[int]change {
	m := map[int]change{}
	for _, c := range changes {
		m[c.Key] = c
	}
	return m
}

func TestFlushTakesOverFromARunThatEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := newBox(t, sender(func(ctx context.Context, _ change) error {
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-time.After(2 * time.Second):
				return nil
			}
		}), outbox.Config{})
		o.Put(1, 1)
		time.AfterFunc(time.Second, run(t, o))
		synctest.Wait()
		require.ErrorIs(t, o.Run(t.Context()), outbox.ErrRunning)
		start := time.Now()
		for range 2 { // the second finds nothing to do
			undelivered, err := o.Flush(t.Context())
			require.NoError(t, err)
			require.Empty(t, undelivered)
		}
		require.Equal(t, 3*time.Second, time.Since(start), "a send that was cut short has no backoff")
	})
}

func TestThePeerEndsWithTheLatestOfAnyHistory(t *testing.T) {
	for seed := range uint64(20) {
		bubble(t, outbox.Config{Workers: int(seed%5) + 1}, func(t *testing.T, o *box, p *peer) {
			random := rand.New(rand.NewPCG(seed, 0))
			latest := map[int]int{}
			for value := range 300 {
				key := random.IntN(8)
				switch random.IntN(12) {
				case 0:
					p.setDown(random.IntN(2) == 0)
				case 1:
					time.Sleep(time.Duration(random.IntN(20)) * time.Second)
				case 2, 3:
					delete(latest, key)
					o.Delete(key)
				default:
					latest[key] = value
					o.Put(key, value)
				}
				time.Sleep(time.Duration(random.IntN(3)) * latency / 2)
			}
			p.setDown(false)
			p.requireWithin(maxBackoff+20*latency, latest)
			require.Zero(t, o.Len())
			_, mostAtOnce := p.takeCounts()
			require.LessOrEqual(t, mostAtOnce, int(seed%5)+1)
		})
	}
}

func TestNoJitterMakesBackoffsExact(t *testing.T) {
	for name, outageAfter := range map[string]int{"of a key": 2, "of the peer": 1} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			var sends []time.Duration
			o := newBox(t, sender(func(context.Context, change) error {
				sends = append(sends, time.Since(began))
				return errDown
			}), outbox.Config{InitialBackoff: time.Second, OutageAfter: outageAfter, NoJitter: true})
			o.Put(1, 1)
			stop := run(t, o)
			time.Sleep(10 * time.Second)
			stop()
			assert.Equal(t, []time.Duration{0, time.Second, 3 * time.Second, 7 * time.Second}, sends, "the backoff %s", name)
		})
	}
}

func TestHooksOnlyWatch(t *testing.T) {
	events := make(chan string, 10)
	hooks := outbox.Hooks{
		OnSend:   func(took time.Duration, err error) { events <- fmt.Sprint(took, " ", err); panic("broken") },
		OnOutage: func(down bool) { events <- fmt.Sprint(down); panic("broken") },
	}
	bubble(t, outbox.Config{OutageAfter: 1, Hooks: hooks}, func(_ *testing.T, o *box, p *peer) {
		p.setDown(true)
		o.Put(1, 1)
		time.Sleep(2 * latency)
		p.setDown(false)
		p.requireWithin(time.Second, map[int]int{1: 1})
	})
	for _, want := range []string{"10ms connection refused", "true", "10ms <nil>", "false"} {
		require.Equal(t, want, <-events)
	}
}

func TestSnapshotOnAMockClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mock := clock.NewMock()
		o := newBox(t, sender(func(ctx context.Context, _ change) error {
			<-ctx.Done()
			return ctx.Err()
		}), outbox.Config{Workers: 1, InitialBackoff: math.MaxInt64, Clock: mock})
		o.Put(2, 1)
		o.Delete(1)
		defer run(t, o)()
		synctest.Wait()
		mock.Add(30 * time.Second)
		synctest.Wait()
		got, err := json.Marshal(o.Snapshot())
		require.NoError(t, err)
		require.JSONEq(t, `{"running":true,"outage":false,"keys":[{"key":"1","deleted":true,"sending":true},
			{"key":"2","failures":1,"error":"context deadline exceeded"}]}`, string(got))
	})
}

func TestBadArgumentsAreNamed(t *testing.T) {
	_, err := outbox.New[int, int](nil, outbox.Config{})
	require.ErrorContains(t, err, "sender is nil")
	_, err = outbox.New(sender(nil), outbox.Config{})
	require.ErrorContains(t, err, "sender is nil")
	_, err = outbox.New(newPeer(t), outbox.Config{Workers: -1, InitialBackoff: time.Hour, MaxBackoff: time.Second})
	require.ErrorContains(t, err, "outbox: Config.Workers")
	require.ErrorContains(t, err, "outbox: Config.MaxBackoff")
}

func TestAPeerThatIsBackForOneSendIsProbedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const keys = 200
		p := newPeer(t)
		onOutage := func(bool) { p.setDown(true) } // the peer goes as soon as it is seen to be back
		o := newBox(t, p, outbox.Config{Hooks: outbox.Hooks{OnOutage: onOutage}})
		defer run(t, o)()
		p.setDown(true)
		for key := range keys {
			o.Put(key, 1)
		}
		time.Sleep(2 * time.Hour) // long enough for every key to fail as a probe
		p.setDown(false)
		p.takeCounts()
		time.Sleep(10 * time.Minute)
		calls, _ := p.takeCounts()
		assert.Equal(t, keys-1, o.Len())
		assert.Less(t, calls, 50)
		assert.True(t, o.Snapshot().Outage)
	})
}

func TestKeysKnownToBeBadDoNotProlongAnOutage(t *testing.T) {
	for _, refusal := range []error{errors.New("invalid"), outbox.ErrRejected} {
		for _, length := range []time.Duration{time.Minute, time.Hour, time.Hour + 31*time.Second} {
			bubble(t, outbox.Config{}, func(_ *testing.T, o *box, p *peer) {
				p.refusal = func(context.Context) error { return refusal }
				for key := -100; key < 0; key++ {
					o.Put(key, 1)
				}
				for range 120 { // a node that works, and so shows those keys to be bad
					o.Put(0, 0)
					time.Sleep(5 * time.Second)
				}
				p.setDown(true)
				latest := churn(o, 5, length)
				p.setDown(false)
				p.requireWithin(maxBackoff+sendTime(5), latest)
			})
		}
	}
}

func TestAKeyBehindARunOfNewBadOnesWaitsOneBackoff(t *testing.T) {
	bubble(t, outbox.Config{}, func(_ *testing.T, o *box, p *peer) {
		for key := -100; key < 0; key++ {
			o.Put(key, 1)
		}
		time.Sleep(5 * time.Minute)
		o.Put(1, 1)
		p.requireWithin(maxBackoff+sendTime(1), map[int]int{1: 1})
	})
}

func TestASendThatHangsIsLogged(t *testing.T) {
	logger, log := logtest.New()
	bubble(t, outbox.Config{Logger: logger}, func(t *testing.T, o *box, p *peer) {
		release := make(chan struct{})
		p.refusal = func(context.Context) error { <-release; return errors.New(strings.Repeat("x", 1<<20)) }
		o.Put(-1, 1)
		time.Sleep(time.Minute)
		assert.Equal(t, []string{`level=WARN msg="a call is overdue" call=outbox.Send key=-1 for=35s`}, log.Lines(""))
		assert.Equal(t, time.Minute, o.OldestCall())
		close(release)
		synctest.Wait()
		assert.Len(t, o.Snapshot().Keys[0].Error, 4<<10+len("..."))
	})
}
