package pleg

import "github.com/podrig/podrig/internal/table"

// mailbox holds at most limit unread events, by saying less about each pod. Its
// owner's lock guards it.
type mailbox struct {
	limit     int
	events    []Event
	unread    table.Map[PodID, int] // how many of the events are of each pod
	coalesced bool                  // until it is empty, each pod gets one PodChanged
}

// put returns what the unread events were turned into to make room, if anything.
func (m *mailbox) put(event Event) (overflow EventType) {
	if len(m.events) > 0 && m.events[0].Type == Resync {
		return ""
	}
	if m.coalesced {
		event = Event{Type: PodChanged, Pod: event.Pod}
	}
	unread, _ := m.unread.Get(event.Pod)
	if unread > 0 && event.Type == PodChanged {
		return "" // the reader has yet to be woken for this pod
	}
	m.events = append(m.events, event)
	m.unread.Set(event.Pod, unread+1)

	switch {
	case len(m.events) <= m.limit:
		return ""
	case m.unread.Len() > m.limit:
		*m = mailbox{limit: m.limit, events: []Event{{Type: Resync}}}
		return Resync
	}
	events := m.events
	*m = mailbox{limit: m.limit, coalesced: true}
	for _, e := range events {
		m.put(e)
	}
	return PodChanged
}

func (m *mailbox) take() (Event, bool) {
	if len(m.events) == 0 {
		return Event{}, false
	}
	event := m.events[0]
	m.events = m.events[1:]
	if len(m.events) == 0 {
		*m = mailbox{limit: m.limit}
	}
	if unread, _ := m.unread.Get(event.Pod); unread > 1 {
		m.unread.Set(event.Pod, unread-1)
	} else {
		m.unread.Delete(event.Pod)
	}
	return event, true
}
