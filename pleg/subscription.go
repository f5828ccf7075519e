package pleg

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/podrig/podrig/internal/list"
)

// ErrClosed is returned by Next once its subscription is closed.
var ErrClosed = errors.New("pleg: subscription closed")

// broadcaster hands each event to every subscription.
type broadcaster struct {
	// mu guards subscriptions, and the mailbox of each.
	mu            sync.Mutex
	subscriptions list.List[*Subscription] // the open ones, oldest first
}

// publish returns what each overflow of a mailbox turned its events into.
func (b *broadcaster) publish(events []Event) (overflows []EventType) {
	if len(events) == 0 {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for s := range b.subscriptions.All() {
		for _, event := range events {
			if into := s.mailbox.put(event); into != "" {
				overflows = append(overflows, into)
			}
		}
		s.wakeReaderLocked()
	}
	return overflows
}

func (b *broadcaster) unread() (counts []int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for s := range b.subscriptions.All() {
		counts = append(counts, len(s.mailbox.events))
	}
	return counts
}

// Subscription is one reader's queue of events. It is safe for concurrent use,
// and hands out each event once.
type Subscription struct {
	ready chan struct{} // holds a token if the mailbox may have an event; Close closes it

	// mu is the broadcaster's, and guards the fields below.
	mu      *sync.Mutex
	place   list.Element[*Subscription] // queued until Close
	mailbox *mailbox                    // a pointer keeps Subscription comparable
}

// Subscribe returns the events from now on. Call it before Run or All, so that
// no change falls in between, and Close it when done.
func (g *Generator) Subscribe() *Subscription {
	s := &Subscription{ready: make(chan struct{}, 1), mu: &g.events.mu, mailbox: &mailbox{limit: g.cfg.Buffer}}
	s.mu.Lock()
	defer s.mu.Unlock()
	g.events.subscriptions.PushBack(&s.place, s)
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
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.place.Queued() {
		s.place.Remove()
		s.mailbox = &mailbox{}
		close(s.ready)
	}
}

func (s *Subscription) take() (event Event, ok bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.place.Queued() {
		return Event{}, false, ErrClosed
	}
	event, ok = s.mailbox.take()
	s.wakeReaderLocked() // another reader may be waiting for the next one
	return event, ok, nil
}

func (s *Subscription) wakeReaderLocked() {
	if len(s.mailbox.events) > 0 {
		select {
		case s.ready <- struct{}{}:
		default:
		}
	}
}
