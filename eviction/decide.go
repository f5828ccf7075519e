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

func (d Decision) stopsPod() bool { return d.Outcome == OutcomeEvict || d.Outcome == OutcomeRestart }

// Standing is one pod's place in a decision.
type Standing struct {
	ID        string    `json:"id"`
	Name      string    `json:"name,omitempty"`
	Rank      int       `json:"rank,omitempty"`      // from 1, the first victim; 0 if exempt
	Exemption Exemption `json:"exemption,omitempty"` // empty if ranked
	// Usage and Request are in the signal's unit. Nothing requests inodes or PIDs.
	Usage    int64 `json:"usage"`
	Request  int64 `json:"request"`
	Priority int32 `json:"priority"`
	Measured bool  `json:"measured"` // false: its usage is unknown
	// Lingering marks a pod that a Manager has evicted and that is still listed. It
	// is ranked last, after those evicted before it, so that it shields no other.
	Lingering bool `json:"lingering,omitempty"`
}

// Decide ranks pods for a breach and picks the victim. It changes nothing, in the
// Policy or in its arguments. Usage is by pod ID, and lacks the pods that could not be
// measured. The keys of the ranking are, first victim first:
//
//	memory, disk: not measured; usage over request; lower priority; larger usage − request
//	inodes:       not measured; any usage; lower priority; larger count
//	PIDs:         lower priority; not measured; more processes
//
// Ties go to the lower ID. The QoS class plays no part.
func (p *Policy) Decide(b Breach, pods []Pod, usage map[string]Usage) Decision {
	return p.decide(b, pods, usage, nil, p.cfg.RestartCritical)
}

func (p *Policy) decide(b Breach, pods []Pod, usage map[string]Usage, stayed lingering, mayRestart bool) Decision {
	d := Decision{Outcome: OutcomeNoPods, Breach: b}
	if len(pods) == 0 {
		return d
	}
	d.Ranking = p.rank(b, pods, usage, stayed)
	target := d.Ranking[0]
	if d.Outcome = OutcomeEvict; target.Exemption != "" {
		d.Outcome = OutcomeOnlyCritical
	}
	if mayRestart && requestable(b.Threshold.Signal) && (target.Exemption != "" || target.Lingering) {
		overRequest := func(s Standing) bool { return s.Exemption != "" && s.Usage > s.Request }
		if i := slices.IndexFunc(d.Ranking, overRequest); i >= 0 {
			d.Outcome, target = OutcomeRestart, d.Ranking[i]
		}
	}
	if d.Outcome == OutcomeOnlyCritical {
		return d
	}
	// The exemption is compared too, so that a repeated ID cannot cost a critical pod.
	pod := pods[slices.IndexFunc(pods, func(pod Pod) bool {
		return pod.ID == target.ID && p.cfg.Criticality.exemption(&pod) == target.Exemption
	})]
	d.Eviction = Eviction{
		Pod: pod, Signal: b.Threshold.Signal, GracePeriod: p.gracePeriod(b.Threshold, pod), Reason: ReasonEvicted,
		Message: fmt.Sprintf("The node was low on %s: %s. The pod %s.", b.Threshold.Signal.Resource(), b, target.use(b.Threshold.Signal)),
	}
	if d.Outcome == OutcomeRestart {
		d.Eviction.Reason = ReasonRestarted
	}
	return d
}

func (p *Policy) gracePeriod(t Threshold, pod Pod) time.Duration {
	own, limit := max(pod.GracePeriod, 0), p.cfg.Settings.MaxPodGracePeriod
	switch {
	case t.hard():
		return p.cfg.HardGracePeriod
	case limit < 0:
		return own
	}
	return min(limit, own)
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
	var action string
	switch d.Outcome {
	case OutcomeEvict:
		action = "evict " + d.Eviction.Pod.String()
	case OutcomeRestart:
		action = "restart " + d.Eviction.Pod.String()
	case OutcomeReclaimed:
		action = "enough was reclaimed"
	case OutcomeOnlyCritical:
		action = "only critical pods are left"
	case OutcomeNoPods:
		action = "no pods are left"
	default:
		return "nothing to decide"
	}
	if d.DryRun {
		action += " (dry run)"
	}
	return action + ": " + d.Breach.String()
}

func (s Standing) use(signal Signal) string {
	switch {
	case !s.Measured:
		return "could not be measured"
	case signal == PIDAvailable:
		return fmt.Sprintf("had %d processes", s.Usage)
	case signal.countsInodes():
		return fmt.Sprintf("used %d inodes", s.Usage)
	}
	return fmt.Sprintf("used %s and requested %s", formatQuantity(s.Usage), formatQuantity(s.Request))
}
