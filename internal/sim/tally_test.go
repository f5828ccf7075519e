package sim

import (
	"fmt"
	"strings"
	"sync/atomic"
)

// event is a kind of fault, or of thing that a check needs to have happened.
type event int

var eventNames []string

func newEvent(name string) event {
	eventNames = append(eventNames, name)
	return event(len(eventNames) - 1)
}

// tally counts events. It is safe for concurrent use.
type tally struct{ counts [128]atomic.Int64 }

func (t *tally) count(e event) { t.counts[e].Add(1) }

func (t *tally) missing() (names []string) {
	for e, name := range eventNames {
		if t.counts[e].Load() == 0 {
			names = append(names, name)
		}
	}
	return names
}

func (t *tally) String() string {
	var b strings.Builder
	for e, name := range eventNames {
		fmt.Fprintf(&b, "%10d  %s\n", t.counts[e].Load(), name)
	}
	return b.String()
}
