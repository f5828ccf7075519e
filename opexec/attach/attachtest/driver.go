package attachtest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/internal/conf"
	"github.com/podrig/podrig/internal/fault"
	"github.com/podrig/podrig/opexec/attach"
)

// What [Driver.Err] reports.
var (
	ErrOverlap      = errors.New("attachtest: overlapping calls")
	ErrDoubleAttach = errors.New("attachtest: double attach")
)

// Config sets up a [Driver]. The zero value is instant and never fails.
type Config struct {
	Latency time.Duration // of each call
	Faults  Faults
	Seed    uint64      // decides which calls meet a fault
	Clock   clock.Clock // nil: the real one
}

// Calls counts the calls that a [Driver] has received.
type Calls struct{ Attach, Detach, List int }

// Driver is an [attach.Driver] and [attach.Lister] that ignores a request's
// Data. An attach takes effect as its call begins and a detach as it ends, so a
// call that is cancelled leaves the volume attached. It is safe for concurrent use.
type Driver[D any] struct {
	cfg Config

	mu         sync.Mutex // guards the fields below
	faults     Faults
	hang       *fault.Hang                       // released when faults is replaced
	volumes    map[string]map[string]attach.Mode // by volume and node
	exclusive  map[string]map[string]attach.Mode // those of volumes whose mode is not shared
	running    map[place]int
	history    map[call]int
	calls      Calls
	violations []error
}

type place struct{ volume, node string }

type call struct {
	method string
	place
}

// NewDriver returns a Driver with nothing attached.
func NewDriver[D any](cfg Config) (*Driver[D], error) {
	check := conf.For("attachtest: Config")
	check.Duration("Latency", &cfg.Latency, 0)
	cfg.Faults.check(check)
	if err := check.Err(); err != nil {
		return nil, err
	}
	cfg.Clock = conf.Clock(cfg.Clock)
	return &Driver[D]{
		cfg:       cfg,
		faults:    cfg.Faults,
		hang:      fault.NewHang(),
		exclusive: make(map[string]map[string]attach.Mode),
		volumes:   make(map[string]map[string]attach.Mode),
		running:   make(map[place]int),
		history:   make(map[call]int),
	}, nil
}

// Attach returns metadata whose "device" is /dev/VOLUME.
func (d *Driver[D]) Attach(ctx context.Context, req attach.Request[D]) (attach.Metadata, error) {
	p := place{req.Volume, req.Node}
	d.mu.Lock()
	d.calls.Attach++
	f, wait := d.beginLocked(ctx, call{"Attach", p})
	for _, node := range d.conflictsLocked(p, req.Mode) {
		d.violateLocked(ErrDoubleAttach, "volume %q was attached to node %q as %s while on node %q as %s",
			p.volume, p.node, req.Mode, node, d.volumes[p.volume][node])
	}
	if f != refuse && f != loseRequest {
		d.putLocked(p, req.Mode)
	}
	d.mu.Unlock()

	err := wait()
	d.mu.Lock()
	defer d.mu.Unlock()
	err = d.endLocked(p, f, err)
	if err != nil {
		return nil, err
	}
	return attach.Metadata{"device": "/dev/" + req.Volume}, nil
}

// conflictsLocked returns the other nodes that should keep p from being attached in mode.
func (d *Driver[D]) conflictsLocked(p place, mode attach.Mode) []string {
	holders := d.volumes[p.volume]
	if mode.Shared() {
		holders = d.exclusive[p.volume]
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(holders)), func(node string) bool { return node == p.node })
}

// Detach succeeds for a volume that is not attached.
func (d *Driver[D]) Detach(ctx context.Context, req attach.Request[D]) error {
	p := place{req.Volume, req.Node}
	d.mu.Lock()
	d.calls.Detach++
	f, wait := d.beginLocked(ctx, call{"Detach", p})
	d.mu.Unlock()

	err := wait()
	d.mu.Lock()
	defer d.mu.Unlock()
	if err == nil && (f == none || f == loseReply) {
		d.removeLocked(p)
	}
	return d.endLocked(p, f, err)
}

// ListAttachments answers with what was attached as the call began. It knows every volume
// that was ever attached.
func (d *Driver[D]) ListAttachments(ctx context.Context, volume string) (attach.Listing, error) {
	p := place{volume: volume}
	d.mu.Lock()
	d.calls.List++
	f, wait := d.beginLocked(ctx, call{"List", p})
	listing := make(attach.Listing)
	for name, nodes := range d.volumes {
		if volume == "" || volume == name {
			listing[name] = slices.Sorted(maps.Keys(nodes))
		}
	}
	d.mu.Unlock()

	err := wait()
	d.mu.Lock()
	defer d.mu.Unlock()
	err = d.endLocked(p, f, err)
	if err != nil {
		for name, nodes := range listing {
			listing[name] = nodes[:len(nodes)/2]
		}
	}
	return listing, err
}

// beginLocked draws a call's fault, and returns a func that takes the call's time.
// The deadline is fixed here, so a test that has seen the call can advance a mock.
func (d *Driver[D]) beginLocked(ctx context.Context, c call) (f faultKind, wait func() error) {
	d.running[c.place]++
	if d.running[c.place] > 1 && c.method != "List" {
		d.violateLocked(ErrOverlap, "%s of volume %q on node %q overlapped another call", c.method, c.volume, c.node)
	}
	d.history[c]++
	f = d.faults.draw(d.cfg.Seed, c, d.history[c])
	due := d.cfg.Clock.Now().Add(d.cfg.Latency)
	untilReplaced := d.hang
	return f, func() error {
		if f == hang {
			if err := untilReplaced.Wait(ctx); err != nil {
				return fmt.Errorf("%w: hung until %w", ErrInjected, err)
			}
			return nil
		}
		err := alarm.Sleep(ctx, d.cfg.Clock, due)
		// Decide a tie with the context's deadline, or the scheduler would.
		if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) <= 0 { //nolint:forbidigo // a context has only real deadlines
			<-ctx.Done()
			return ctx.Err()
		}
		return err
	}
}

func (d *Driver[D]) endLocked(p place, f faultKind, interrupted error) error {
	d.running[p]--
	if d.running[p] == 0 {
		delete(d.running, p)
	}
	switch {
	case interrupted != nil:
		return interrupted
	case f == refuse:
		return attach.Final(fmt.Errorf("%w: refused", ErrInjected))
	case f != none:
		return fmt.Errorf("%w: no reply", ErrInjected)
	}
	return nil
}

func (d *Driver[D]) putLocked(p place, mode attach.Mode) {
	if d.volumes[p.volume] == nil {
		d.volumes[p.volume] = make(map[string]attach.Mode)
	}
	d.volumes[p.volume][p.node] = mode
	delete(d.exclusive[p.volume], p.node)
	if !mode.Shared() {
		if d.exclusive[p.volume] == nil {
			d.exclusive[p.volume] = make(map[string]attach.Mode)
		}
		d.exclusive[p.volume][p.node] = mode
	}
}

func (d *Driver[D]) removeLocked(p place) {
	delete(d.volumes[p.volume], p.node)
	delete(d.exclusive[p.volume], p.node)
}

func (d *Driver[D]) violateLocked(kind error, format string, args ...any) {
	d.violations = append(d.violations, fmt.Errorf("%w: %s", kind, fmt.Sprintf(format, args...)))
}

// Put attaches a volume behind the caller's back, as an administrator might.
func (d *Driver[D]) Put(volume, node string, mode attach.Mode) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.putLocked(place{volume, node}, mode)
}

// Remove detaches a volume behind the caller's back, as powering its node off
// would. Call it before [attach.Attacher.ForceDetach].
func (d *Driver[D]) Remove(volume, node string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.removeLocked(place{volume, node})
}

// SetFaults replaces the faults for calls that begin from now on, and ends all hangs.
func (d *Driver[D]) SetFaults(f Faults) error {
	check := conf.For("attachtest: Config")
	f.check(check)
	if err := check.Err(); err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.hang.Release()
	d.hang = fault.NewHang()
	d.faults = f
	return nil
}

// Nodes returns where volume really is attached, sorted. It is not a call.
func (d *Driver[D]) Nodes(volume string) []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Sorted(maps.Keys(d.volumes[volume]))
}

// Calls counts the calls so far, failed and running ones too.
func (d *Driver[D]) Calls() Calls {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.calls
}

// Err joins every [ErrOverlap] and [ErrDoubleAttach] so far, or is nil. A request
// for a double attach counts even if a fault stopped it.
func (d *Driver[D]) Err() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return errors.Join(d.violations...)
}
