package capacity

import (
	"fmt"
	"slices"
	"strings"

	"github.com/podrig/podrig/eviction"
)

// Changed returns a channel that is closed when a refused pod may next have come to fit.
// Take it before asking [Ledger.Fits], so that no change is missed.
func (l *Ledger) Changed() <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.state.nextChange()
}

// Fits reports whether there is room for pod now, or it could make room by preempting.
// It reserves nothing, and does not ask [Config.Before].
func (l *Ledger) Fits(pod eviction.Pod) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, holder := l.state.portConflict(&pod); holder != nil {
		return false
	}
	short := l.state.shortfall(&pod)
	return short == nil || l.mayPreempt(pod) && len(l.state.victims(&pod, short, &l.cfg)) > 0
}

// Awaits says what pod lacks now and which pods have it, as in "memory, held by db and
// web". It is empty if pod lacks nothing.
func (l *Ledger) Awaits(pod eviction.Pod) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	if port, holder := l.state.portConflict(&pod); holder != nil {
		return fmt.Sprintf("%s, held by %s", port, holder)
	}
	var parts []string
	for _, r := range sortedNames(l.state.shortfall(&pod)) {
		if request(&pod, r) > l.state.allocatable[r] {
			parts = append(parts, fmt.Sprintf("more %s than the node has", r))
		} else {
			parts = append(parts, fmt.Sprintf("%s, held by %s", r, l.state.holders(r, pod.ID)))
		}
	}
	return strings.Join(parts, "; and for ")
}

// holders names the pods that have reserved the most of r, but for the one with that ID.
func (s *state) holders(r eviction.Resource, id string) string {
	const maxNamed = 5
	var largest []*eviction.Pod
	count := 0
	add := func(pod *eviction.Pod) {
		amount := request(pod, r)
		if pod.ID == id || amount == 0 {
			return
		}
		count++
		i := len(largest)
		for i > 0 && (amount > request(largest[i-1], r) || amount == request(largest[i-1], r) && pod.ID < largest[i-1].ID) {
			i--
		}
		largest = slices.Insert(largest, i, pod)[:min(count, maxNamed)]
	}
	for _, held := range s.pods {
		add(&held.pod)
	}
	if s.preemptor != nil {
		add(s.preemptor)
	}

	var names []string
	for _, pod := range largest {
		names = append(names, pod.String())
	}
	if count > maxNamed {
		names = append(names, fmt.Sprintf("%d more", count-maxNamed))
	}
	if last := len(names) - 1; last > 0 {
		return strings.Join(names[:last], ", ") + " and " + names[last]
	}
	return strings.Join(names, "")
}
