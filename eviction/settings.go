package eviction

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/podrig/podrig/internal/conf"
)

// Settings are the kubelet's eviction settings. Write them out, bind them to flags
// with [Settings.AddFlags], or get them from a [KubeletConfig]. The zero value has
// the kubelet's defaults.
type Settings struct {
	// Hard thresholds evict at once. A signal that is left out keeps its default:
	// memory.available<100Mi, nodefs.available<10%, imagefs.available<15%, and 5%
	// for the inodes of both.
	Hard Thresholds
	// NoDefaults leaves only the hard thresholds that are in Hard.
	NoDefaults bool
	// Soft thresholds evict once they have been met for their SoftGracePeriod, which
	// each must have. One of zero makes the threshold hard.
	Soft            Thresholds
	SoftGracePeriod GracePeriods
	// MinimumReclaim is how far above its threshold a signal has to get before the
	// threshold is no longer met, once it has called for an eviction.
	MinimumReclaim MinimumReclaims
	// MaxPodGracePeriod caps a pod's own grace period in a soft eviction. Zero
	// gives none, as in the kubelet, and negative means no cap.
	MaxPodGracePeriod time.Duration
	// PressureTransitionPeriod is how long a condition stays on after its thresholds
	// were last met. The default is 5 minutes.
	PressureTransitionPeriod   time.Duration
	NoPressureTransitionPeriod bool
}

// Threshold is one rule that Settings make.
type Threshold struct {
	Signal         Signal        `json:"signal"`
	Value          Amount        `json:"value"`                 // met when less than this is available
	GracePeriod    time.Duration `json:"gracePeriod,omitempty"` // zero for a hard threshold
	MinimumReclaim Amount        `json:"minimumReclaim,omitzero"`
}

// String returns the threshold as the flags take it: memory.available<100Mi.
func (t Threshold) String() string { return fmt.Sprintf("%s<%s", t.Signal, t.Value) }

func (t Threshold) hard() bool { return t.GracePeriod == 0 }

// Thresholds checks the settings and returns their thresholds, defaults included,
// by signal and with the hard one first.
//
// A [Policy] derives more: allocatableMemory.available takes the hard thresholds of
// memory.available, and containerfs all those of the filesystem that holds it. An
// entry of the signal's own in Hard or Soft, even a zero one, replaces what it
// would have taken from that map.
func (s Settings) Thresholds() ([]Threshold, error) {
	if err := s.check(); err != nil {
		return nil, err
	}
	hard := Thresholds{}
	if !s.NoDefaults {
		hard = Thresholds{
			MemoryAvailable:   {Quantity: 100 << 20},
			NodeFSAvailable:   {Percent: 10},
			NodeFSInodesFree:  {Percent: 5},
			ImageFSAvailable:  {Percent: 15},
			ImageFSInodesFree: {Percent: 5},
		}
	}
	maps.Copy(hard, s.Hard)
	var all []Threshold
	for _, signal := range signals {
		all = append(all,
			Threshold{signal, hard[signal], 0, s.MinimumReclaim[signal]},
			Threshold{signal, s.Soft[signal], s.SoftGracePeriod[signal], s.MinimumReclaim[signal]})
	}
	return slices.DeleteFunc(all, func(t Threshold) bool { return t.Value.off() }), nil
}

func (s Settings) check() error {
	c := conf.For("eviction: Settings")
	checkEach(c, "Hard", s.Hard, Amount.check)
	checkEach(c, "Soft", s.Soft, Amount.check)
	checkEach(c, "MinimumReclaim", s.MinimumReclaim, Amount.check)
	checkEach(c, "SoftGracePeriod", s.SoftGracePeriod, checkGracePeriod)
	for _, signal := range signals {
		if _, ok := s.SoftGracePeriod[signal]; !ok && !s.Soft[signal].off() {
			c.Fail("SoftGracePeriod", fmt.Sprintf("lacks %s, which has a soft threshold: want one such as %[1]s=1m30s", signal))
		}
	}
	c.Duration("PressureTransitionPeriod", &s.PressureTransitionPeriod, defaultTransitionPeriod)
	return c.Err()
}

func checkEach[V any](c *conf.Checker, field string, values map[Signal]V, check func(V) error) {
	for _, signal := range slices.Sorted(maps.Keys(values)) {
		if err := signal.check(); err != nil {
			c.Fail(field, "has an "+err.Error())
		} else if err := check(values[signal]); err != nil {
			c.Fail(field, fmt.Sprintf("has the bad value %v for %s: %v", values[signal], signal, err))
		}
	}
}

const defaultTransitionPeriod = 5 * time.Minute

func (s Settings) transitionPeriod() time.Duration {
	switch {
	case s.NoPressureTransitionPeriod:
		return 0
	case s.PressureTransitionPeriod == 0:
		return defaultTransitionPeriod
	}
	return s.PressureTransitionPeriod
}
