package eviction

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Outcome is what a decision comes to. It is empty if no threshold called for one.
type Outcome string

// The outcomes.
const (
	OutcomeEvict        Outcome = "Evict"
	OutcomeRestart      Outcome = "Restart"      // of a critical pod, in place
	OutcomeReclaimed    Outcome = "Reclaimed"    // the reclaimers freed enough
	OutcomeOnlyCritical Outcome = "OnlyCritical" // every pod is exempt
	OutcomeNoPods       Outcome = "NoPods"
)

// ReasonRestarted is the Reason of an Eviction that restarts a critical pod.
const ReasonRestarted = "RestartedUnderPressure"

// Decision is the answer to one breach, with its reasons.
type Decision struct {
	Outcome Outcome `json:"outcome"`
	Breach  Breach  `json:"breach"`
	// Eviction is set for OutcomeEvict and OutcomeRestart.
	Eviction Eviction `json:"eviction,omitzero"`
	// Ranking has every pod: the first victim first, and the exempt ones last.
	Ranking []Standing `json:"ranking,omitempty"`
	DryRun  bool       `json:"dryRun,omitempty"`
}

func (d Decision) stopsPod() bool {
	return !d.DryRun && (d.Outcome == OutcomeEvict || d.Outcome == OutcomeRestart)
}

// repeats reports whether d says nothing that previous did not.
func (d Decision) repeats(previous Decision) bool {
	sameBreach := d.Breach.Threshold == previous.Breach.Threshold && d.Breach.Since.Equal(previous.Breach.Since)
	return sameBreach && d.Outcome == previous.Outcome && d.Eviction.Pod.ID == previous.Eviction.Pod.ID
}

// history is what earlier evictions mean for the next.
type history struct {
	// lingering has the IDs of the victims that stayed, each with a number above zero
	// that is higher for a later one.
	lingering  map[string]uint64
	mayRestart bool // a critical pod may be restarted now
}

func decide(cfg *Config, b Breach, pods []Pod, usage map[string]Usage, h history) Decision {
	if len(pods) == 0 {
		return Decision{Outcome: OutcomeNoPods, Breach: b}
	}
	signal := b.Threshold.Signal
	d := Decision{Outcome: OutcomeEvict, Breach: b, Ranking: rank(cfg.Criticality, b, pods, usage, h.lingering)}
	target := d.Ranking[0]
	reason := ReasonEvicted
	if h.mayRestart && signal.kind().unit.requested() && (target.Exemption != "" || target.Lingering) {
		overRequest := func(s Standing) bool { return s.Exemption != "" && s.excess() > 0 }
		if i := slices.IndexFunc(d.Ranking, overRequest); i >= 0 {
			d.Outcome = OutcomeRestart
			target = d.Ranking[i]
			reason = ReasonRestarted
		}
	}
	if d.Outcome == OutcomeEvict && target.Exemption != "" {
		d.Outcome = OutcomeOnlyCritical
		return d
	}
	// The exemption is compared too, so that a repeated ID cannot cost a critical pod.
	pod := pods[slices.IndexFunc(pods, func(pod Pod) bool {
		return pod.ID == target.ID && cfg.Criticality.exemption(&pod) == target.Exemption
	})]
	d.Eviction = Eviction{
		Pod: pod, Signal: signal, GracePeriod: gracePeriod(cfg, b.Threshold, pod), Reason: reason, Breach: b,
		Message: fmt.Sprintf("The node was low on %s: %s. The pod %s.", signal.Resource(), b, target.use(signal)),
	}
	return d
}

func gracePeriod(cfg *Config, t Threshold, pod Pod) time.Duration {
	own := pod.EffectiveGracePeriod()
	switch {
	case t.hard():
		return cfg.HardGracePeriod
	case cfg.Settings.MaxPodGracePeriod <= 0:
		return own
	}
	return min(own, cfg.Settings.MaxPodGracePeriod)
}

// String explains the decision: a line for the outcome, and one for each pod.
func (d Decision) String() string {
	var b strings.Builder
	b.WriteString(d.summary())
	for _, s := range d.Ranking {
		name, use := cmp.Or(s.Name, s.ID), s.use(d.Breach.Threshold.Signal)
		if s.Exemption != "" {
			fmt.Fprintf(&b, "\n  exempt (%s): %s %s", s.Exemption, name, use)
			continue
		}
		fmt.Fprintf(&b, "\n  %d: %s %s, priority %d", s.Rank, name, use, s.Priority)
		if s.Lingering {
			b.WriteString(", evicted before")
		}
	}
	return b.String()
}

func (d Decision) summary() string {
	action, ok := map[Outcome]string{
		OutcomeEvict:        "evict " + d.Eviction.Pod.String(),
		OutcomeRestart:      "restart " + d.Eviction.Pod.String(),
		OutcomeReclaimed:    "enough was reclaimed",
		OutcomeOnlyCritical: "only critical pods are left",
		OutcomeNoPods:       "no pods are left",
	}[d.Outcome]
	if !ok {
		return "nothing to decide"
	}
	if d.DryRun {
		action += " (dry run)"
	}
	return action + ": " + d.Breach.String()
}
