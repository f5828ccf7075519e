package eviction

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/podrig/podrig/internal/quantity"
)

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

func (s Standing) use(signal Signal) string {
	switch unit := signal.kind().unit; {
	case !s.Measured:
		return "could not be measured"
	case unit == unitPIDs:
		return fmt.Sprintf("had %d processes", s.Usage)
	case unit == unitInodes:
		return fmt.Sprintf("used %d inodes", s.Usage)
	}
	return fmt.Sprintf("used %s and requested %s", quantity.Format(s.Usage), quantity.Format(s.Request))
}

// rank returns a Standing for each pod, the first victim first.
func rank(c Criticality, b Breach, pods []Pod, usage map[string]Usage, lingering map[string]uint64) []Standing {
	kind := b.Threshold.Signal.kind()
	resource := kind.resource
	ranking := make([]Standing, len(pods))
	for i := range pods {
		pod := &pods[i]
		u, measured := usage[pod.ID]
		ranking[i] = Standing{
			ID: pod.ID, Name: pod.Name, Exemption: c.exemption(pod), Priority: pod.EffectivePriority(),
			Usage: max(u.of(&kind, b.Layout), 0), Measured: measured, Lingering: lingering[pod.ID] > 0,
		}
		if kind.unit.requested() {
			ranking[i].Request = max(pod.granted()[resource], 0)
		}
	}
	slices.SortFunc(ranking, func(a, b Standing) int {
		switch {
		case (a.Exemption == "") != (b.Exemption == ""):
			return firstIf(a.Exemption == "")
		case a.Exemption == "" && (a.Lingering || b.Lingering) && lingering[a.ID] != lingering[b.ID]:
			return cmp.Compare(lingering[a.ID], lingering[b.ID])
		case resource == PIDs && a.Priority != b.Priority:
			return cmp.Compare(a.Priority, b.Priority)
		case a.Measured != b.Measured:
			return firstIf(!a.Measured)
		case (a.excess() > 0) != (b.excess() > 0):
			return firstIf(a.excess() > 0)
		case a.Priority != b.Priority:
			return cmp.Compare(a.Priority, b.Priority)
		case a.excess() != b.excess():
			return cmp.Compare(b.excess(), a.excess())
		}
		return cmp.Compare(a.ID, b.ID)
	})
	for i := 0; i < len(ranking) && ranking[i].Exemption == ""; i++ {
		ranking[i].Rank = i + 1
	}
	return ranking
}

// excess is the usage above the request. It is negative within it, and zero if unknown.
func (s *Standing) excess() int64 {
	if !s.Measured {
		return 0
	}
	return s.Usage - s.Request
}

// firstIf is the result of a comparison that puts its left side first, or else last.
func firstIf(first bool) int {
	if first {
		return -1
	}
	return 1
}

// of returns the part of u that counts against a signal.
func (u Usage) of(kind *signalKind, layout Layout) int64 {
	layers, local := u.Layers, u.Local
	switch {
	case kind.resource == Memory:
		return u.Memory
	case kind.resource == PIDs:
		return u.Processes
	case layout == LayoutSplit && kind.fs == imageFS:
		return 0
	case layout == LayoutSeparate && kind.fs == nodeFS:
		layers = DiskUsage{}
	case layout == LayoutSeparate:
		local = DiskUsage{}
	}
	if kind.unit == unitInodes {
		return quantity.Add(layers.Inodes, local.Inodes)
	}
	return quantity.Add(layers.Bytes, local.Bytes)
}
