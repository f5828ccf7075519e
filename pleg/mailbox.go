package pleg

// mailbox holds at most limit unread events, by saying less about each pod. Its
// owner's lock guards it.
type mailbox struct {
	limit     int
	events    []Event
	unread    map[PodID]int // how many of the events are of each pod
	coalesced bool          // until it is empty, each pod gets one PodChanged
}

// put returns what the unread events were turned into to make room, if anything.
func (m *mailbox) put(event Event) (overflow EventType) {
	if len(m.events) > 0 && m.events[0].Type == Resync {
		return ""
	}
	if m.coalesced {
		event = Event{Type: PodChanged, Pod: event.Pod}
	}
	if m.unread[event.Pod] > 0 && event.Type == PodChanged {
		return "" // the reader has yet to be woken for this pod
	}
	m.events = append(m.events, event)
	if m.unread == nil {
		m.unread = map[PodID]int{}
	}
	m.unread[event.Pod]++

	switch {
	case len(m.events) <= m.limit:
		return ""
	case len(m.unread) > m.limit:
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
	if m.unread[event.Pod] > 1 {
		m.unread[event.Pod]--
	} else {
		delete(m.unread, event.Pod)
	}
	if len(m.events) == 0 {
		*m = mailbox{limit: m.limit} // gives back the memory of a burst
	}
	return event, true
}
