// Package handoff keeps a listener open while the servers behind it are replaced.
//
// net/http and gRPC send GOAWAY to all their connections only as a server stops,
// and a server that has stopped cannot start again. So to send clients away and
// still serve, a Rotation accepts connections itself and hands each to the current
// Generation. When that retires, the next connection starts a new one.
//
// Internals. Serve has a goroutine for each connection until it is handed over.
// Each generation has two: one serves, and one waits for its retirement and shuts
// it down. Rotation.mu is the only lock, and nothing is called under it.
package handoff

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/podrig/podrig/internal/alarm"
)

// acceptRetry is the pause after a temporary failure, such as too many open files.
const acceptRetry = 50 * time.Millisecond

// Generation is one of the servers of a Rotation.
type Generation interface {
	// Run serves until Shutdown.
	Run()
	// Take returns once the server has conn, so that Shutdown would not drop it.
	Take(conn net.Conn)
	// AwaitRetirement returns when the server's clients should go, or ctx ends.
	AwaitRetirement(ctx context.Context)
	// Shutdown sends GOAWAY and waits for the connections to end. When ctx ends,
	// it closes them and returns an error.
	Shutdown(ctx context.Context) error
}

// Rotation is a series of servers behind any number of listeners.
type Rotation struct {
	clock clock.Clock
	start func(net.Addr) (Generation, error)

	accepting     context.Context // its cause is net.ErrClosed, or why start failed
	stopAccepting context.CancelCauseFunc
	finishing     context.Context // ends when Shutdown runs out of time
	cut           context.CancelFunc
	generations   sync.WaitGroup // added to under mu, and only while accepting

	mu      sync.Mutex // guards the fields below
	current *slot      // nil until a connection needs one
	wasCut  bool       // some generation had work left when finishing ended
}

// slot is a generation, from before it has been made.
type slot struct {
	ready      chan struct{}  // closed once generation is set
	generation Generation     // nil if it could not be made
	arriving   sync.WaitGroup // connections on their way to it; added to while it is current
}

// NewRotation returns a Rotation that calls start for each new generation, with
// the address of the listener that needs it.
func NewRotation(c clock.Clock, start func(net.Addr) (Generation, error)) *Rotation {
	r := &Rotation{clock: c, start: start}
	r.accepting, r.stopAccepting = context.WithCancelCause(context.Background())
	r.finishing, r.cut = context.WithCancel(context.Background())
	return r
}

// Serve accepts from l, and closes it. It returns nil after StopAccepting or Shutdown.
//
// Each connection first goes to inspect, which may read from it for timeout, or
// without limit if that is zero. It returns what to hand to the current
// generation, or nil if it has dealt with the connection itself.
func (r *Rotation) Serve(l net.Listener, timeout time.Duration, inspect func(net.Conn) net.Conn) error {
	var handovers sync.WaitGroup
	defer handovers.Wait()
	ctx, cancel := context.WithCancel(r.accepting)
	defer cancel()
	defer l.Close()
	context.AfterFunc(ctx, func() { l.Close() })

	for {
		conn, err := l.Accept()
		var temporary interface{ Temporary() bool }
		switch {
		case err == nil:
			handovers.Go(func() {
				if conn := r.inspectWithin(ctx, conn, timeout, inspect); conn != nil {
					r.handOver(conn, l.Addr())
				}
			})
		case ctx.Err() != nil:
			if cause := context.Cause(ctx); !errors.Is(cause, net.ErrClosed) {
				return cause
			}
			return nil
		case errors.As(err, &temporary) && temporary.Temporary():
			_ = alarm.Sleep(ctx, r.clock, r.clock.Now().Add(acceptRetry))
		default:
			return err
		}
	}
}

// inspectWithin closes conn if ctx or the timeout ends first.
func (r *Rotation) inspectWithin(ctx context.Context, conn net.Conn, timeout time.Duration, inspect func(net.Conn) net.Conn) net.Conn {
	ctx, cancel := alarm.WithLimit(ctx, r.clock, timeout)
	defer cancel()
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	defer stop()
	return inspect(conn)
}

func (r *Rotation) handOver(conn net.Conn, addr net.Addr) {
	s := r.reserve(addr)
	if s == nil {
		conn.Close()
		return
	}
	defer s.arriving.Done()
	<-s.ready
	if s.generation == nil {
		conn.Close()
		return
	}
	s.generation.Take(conn)
}

// reserve returns the current slot with one more arrival, or nil if none is accepted.
func (r *Rotation) reserve(addr net.Addr) *slot {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.accepting.Err() != nil {
		return nil
	}
	if r.current == nil {
		s := &slot{ready: make(chan struct{})}
		r.current = s
		r.generations.Go(func() { r.run(s, addr) })
	}
	r.current.arriving.Add(1)
	return r.current
}

// run is the life of one generation.
func (r *Rotation) run(s *slot, addr net.Addr) {
	g, err := r.start(addr)
	if err != nil {
		r.stopAccepting(err)
		close(s.ready)
		return
	}
	s.generation = g
	close(s.ready)
	go g.Run()

	g.AwaitRetirement(r.accepting)
	r.mu.Lock()
	r.current = nil
	r.mu.Unlock()
	s.arriving.Wait()

	if g.Shutdown(r.finishing) != nil {
		r.mu.Lock()
		r.wasCut = true
		r.mu.Unlock()
	}
}

// StopAccepting ends Serve, and retires the current generation.
func (r *Rotation) StopAccepting() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stopAccepting(net.ErrClosed)
}

// Shutdown stops accepting, and waits for every generation to finish. If ctx ends
// first, it closes their connections and returns ctx's error.
func (r *Rotation) Shutdown(ctx context.Context) error {
	r.StopAccepting()
	stop := context.AfterFunc(ctx, r.cut)
	defer stop()
	r.generations.Wait()

	r.mu.Lock()
	defer r.mu.Unlock()
	if r.wasCut {
		return ctx.Err()
	}
	return nil
}
