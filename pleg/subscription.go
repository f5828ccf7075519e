package pleg

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/podrig/podrig/podcache"
)

// Subscription is one reader's queue of events. It is safe for concurrent use,
// and hands out each event once.
type Subscription struct {
	generator *Generator
	ready     chan struct{} // holds a token if the mailbox may have an event
	closed    chan struct{}

	mu      sync.Mutex
	mailbox *mailbox // nil once closed
}

// Subscribe returns the events from now on. Call it before Run or All, so that
// no change falls in between, and Close it when done.
func (g *Generator) Subscribe() *Subscription {
	s := &Subscription{
		generator: g, mailbox: &mailbox{limit: g.cfg.Buffer},
		ready: make(chan struct{}, 1), closed: make(chan struct{}),
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.subscribers = append(g.subscribers, s)
	return s
}

// Next waits for the next event, or returns ErrClosed. An event that is ready
// wins over a context that has ended, so such a context polls.
func (s *Subscription) Next(ctx context.Context) (Event, error) {
	for {
		if event, ok, err := s.take(); ok || err != nil {
			return event, err
		}
		if err := ctx.Err(); err != nil {
			return Event{}, fmt.Errorf("pleg: waiting for an event: %w", err)
		}
		select {
		case <-s.ready:
		case <-s.closed:
		case <-ctx.Done():
		}
	}
}

// Follow calls resync for each Resync and changed for every other event, one at a
// time, until ctx ends or the subscription is closed. For an agent, they wake all
// workers and the pod's.
func (s *Subscription) Follow(ctx context.Context, changed func(Event), resync func()) {
	for ctx.Err() == nil {
		switch event, err := s.Next(ctx); {
		case err != nil:
			return
		case event.Type == Resync:
			resync()
		default:
			changed(event)
		}
	}
}

// Close drops the unread events and wakes every Next. It may be called again.
func (s *Subscription) Close() {
	g := s.generator
	g.mu.Lock()
	// Copied, because publish ranges over it without the lock.
	g.subscribers = slices.DeleteFunc(slices.Clone(g.subscribers), func(o *Subscription) bool { return o == s })
	g.mu.Unlock()

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.mailbox != nil {
		s.mailbox = nil
		close(s.closed)
	}
}

func (s *Subscription) take() (event Event, ok bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.mailbox == nil {
		return Event{}, false, ErrClosed
	}
	event, ok = s.mailbox.take()
	s.signal()
	return event, ok, nil
}

func (s *Subscription) put(events []Event) (overflows []EventType) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.mailbox == nil {
		return nil
	}
	for _, event := range events {
		if into := s.mailbox.put(event); into != "" {
			overflows = append(overflows, into)
		}
	}
	s.signal()
	return overflows
}

func (s *Subscription) signal() {
	if len(s.mailbox.events) > 0 {
		select {
		case s.ready <- struct{}{}:
		default:
		}
	}
}

// publish runs after each write, in order for each pod.
func (g *Generator) publish(change podcache.Change[PodID, stored]) {
	events := diff(change.Key, change.Old.status, change.New.status)
	g.mu.Lock()
	subscribers := g.subscribers
	g.mu.Unlock()
	var overflows []EventType
	for _, s := range subscribers {
		overflows = append(overflows, s.put(events)...)
	}

	// Hooks come last, so that one that panics costs no subscriber an event.
	if hook := g.cfg.Hooks.OnEvent; hook != nil {
		for _, event := range events {
			hook(event)
		}
	}
	if hook := g.cfg.Hooks.OnOverflow; hook != nil {
		for _, into := range overflows {
			hook(into)
		}
	}
}
