package attach

import (
	"cmp"
	"maps"
	"slices"
)

// State is what is known of an attachment. Every state counts as held.
type State string

const (
	// StateAttaching means that the driver's Attach is running.
	StateAttaching State = "attaching"
	// StateAttached means that it succeeded.
	StateAttached State = "attached"
	// StateDetaching means that the driver's Detach is running.
	StateDetaching State = "detaching"
	// StateUncertain means that the volume may or may not be attached.
	StateUncertain State = "uncertain"
	// StateForeign means that only a listing shows the attachment; see [Attacher.Verify].
	StateForeign State = "foreign"
)

// Attachment is one volume on one node.
type Attachment struct {
	Volume string `json:"volume"`
	Node   string `json:"node"`
	// Mode is empty if unknown. Such a holder keeps exclusive requests off other
	// nodes, but not shared ones.
	Mode     Mode     `json:"mode,omitempty"`
	State    State    `json:"state"`
	Metadata Metadata `json:"metadata,omitempty"` // set in StateAttached
}

// entry is what the table has for one attachment. Its zero value holds nothing.
type entry struct {
	// What is known apart from the running call, which a final error thus leaves as it was.
	state    State
	mode     Mode
	metadata Metadata // never changed in place
	unlisted int      // listings in a row that left the volume out; counts in StateAttached and StateForeign

	call     State // StateAttaching, StateDetaching or empty
	callMode Mode
}

func (h entry) held() bool      { return h.state != "" || h.call != "" }
func (h entry) exclusive() bool { return h.mode.exclusive() || h.callMode.exclusive() }

// done reports whether an attach in mode has nothing to do.
func (h entry) done(mode Mode) bool {
	return h.call == "" && h.state == StateAttached && h.mode == mode
}

// uncertain is h once an attach in mode may have happened.
func (h entry) uncertain(mode Mode) entry {
	if !h.mode.exclusive() {
		h.mode = cmp.Or(mode, h.mode)
	}
	h.state, h.metadata = StateUncertain, nil
	return h //planted:doubt-holds-nothing
}

func (h entry) describe(i id) Attachment {
	a := Attachment{Volume: i.volume, Node: i.node, Mode: cmp.Or(h.callMode, h.mode), State: cmp.Or(h.call, h.state)}
	if a.State == StateAttached {
		a.Metadata = maps.Clone(h.metadata)
	}
	return a
}

// holders is the table of who holds what. It has no lock, clock or goroutine.
type holders map[string]*volume

type volume struct {
	nodes     map[string]entry
	exclusive int // among nodes, so that a shared attach need not look at each
}

func (t holders) get(i id) (h entry) {
	if v, ok := t[i.volume]; ok {
		h = v.nodes[i.node]
	}
	return h
}

func (t holders) set(i id, h entry) {
	v, ok := t[i.volume]
	if !ok {
		v = &volume{nodes: map[string]entry{}}
		t[i.volume] = v
	}
	if v.nodes[i.node].exclusive() {
		v.exclusive--
	}
	if h.held() {
		v.nodes[i.node] = h
	} else {
		delete(v.nodes, i.node)
	}
	if h.exclusive() {
		v.exclusive++
	}
	if len(v.nodes) == 0 {
		delete(t, i.volume)
	}
}

// conflict returns a *ConflictError if i may not be attached in mode.
func (t holders) conflict(i id, mode Mode) error {
	v, ok := t[i.volume]
	if !ok || mode.Shared() && v.exclusive == 0 {
		return nil
	}
	var inTheWay []Attachment
	for node, h := range v.nodes {
		clash := mode.exclusive() || h.exclusive()
		if node == i.node {
			clash = clash && (h.mode != "" && h.mode != mode || h.callMode != "" && h.callMode != mode)
		}
		if clash {
			inTheWay = append(inTheWay, h.describe(id{i.volume, node}))
		}
	}
	if inTheWay == nil {
		return nil
	}
	slices.SortFunc(inTheWay, compareAttachments)
	return &ConflictError{Volume: i.volume, Node: i.node, Mode: mode, Holders: inTheWay}
}

// list returns the holders of one volume or, if that is empty, of all, in no order.
func (t holders) list(name string) []Attachment {
	var all []Attachment
	add := func(name string, v *volume) {
		for node, h := range v.nodes {
			all = append(all, h.describe(id{name, node}))
		}
	}
	if name == "" {
		for name, v := range t {
			add(name, v)
		}
	} else if v, ok := t[name]; ok {
		add(name, v)
	}
	return all
}

func compareAttachments(a, b Attachment) int {
	return cmp.Or(cmp.Compare(a.Volume, b.Volume), cmp.Compare(a.Node, b.Node))
}
