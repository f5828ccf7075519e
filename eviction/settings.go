package eviction

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/podrig/podrig/internal/conf"
	"github.com/podrig/podrig/internal/quantity"
)

// Settings are the kubelet's eviction settings. Write them out, bind them to flags
// with [Settings.AddFlags], or get them from a [KubeletConfig]. The zero value has
// the defaults.
type Settings struct {
	// Hard thresholds evict at once. A signal that is left out keeps its default:
	// memory.available<100Mi, nodefs.available<10%, imagefs.available<15%, and 5%
	// for the inodes of both. Beyond the kubelet's, memory.stall>30% and
	// pid.available<5% apply unless Hard or Soft has an entry for them.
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
	// MaxPodGracePeriod caps a pod's own grace period in a soft eviction. Zero or
	// less means no cap.
	MaxPodGracePeriod time.Duration
	// PressureTransitionPeriod is how long a condition stays on after its thresholds
	// were last met. The default is 5 minutes.
	PressureTransitionPeriod   time.Duration
	NoPressureTransitionPeriod bool
}

// Thresholds are threshold values by signal. As a [flag.Value] they take
// "memory.available<1Gi,nodefs.available<10%,memory.stall>30%", where 0% and 100% mean off.
type Thresholds map[Signal]Amount

// GracePeriods are grace periods by signal. As a [flag.Value] they take
// "memory.available=1m30s".
type GracePeriods map[Signal]time.Duration

// MinimumReclaims are amounts to reclaim by signal. As a [flag.Value] they take
// "imagefs.available=2Gi,nodefs.available=5%".
type MinimumReclaims map[Signal]Amount

// Amount is a quantity, or a share of a signal's capacity. Set at most one field.
// As a threshold, the zero Amount and 100% are never met, and so switch a default off.
type Amount struct {
	Quantity int64   `json:"quantity,omitempty"` // in bytes, inodes or PIDs
	Percent  float64 `json:"percent,omitempty"`  // from 0 to 100
}

// Of returns the amount on a signal of that capacity, rounded down.
func (a Amount) Of(capacity int64) int64 {
	if a.Percent == 0 {
		return a.Quantity
	}
	// Millionths of a percent are whole for any share that people write, so that
	// 2.3% of 1000 is 23 and not a hair under it.
	const whole = 100_000_000
	share := int64(math.Round(a.Percent * (whole / 100)))
	return capacity/whole*share + capacity%whole*share/whole
}

// String returns the amount as the flags take it: 100Mi, or 10%.
func (a Amount) String() string {
	if a.Quantity != 0 {
		return quantity.Format(a.Quantity)
	}
	return strconv.FormatFloat(a.Percent, 'f', -1, 64) + "%"
}

func (a Amount) off() bool { return a == Amount{} || a.Percent == 100 }

var (
	errPercent      = errors.New("want a percentage from 0% to 100%")
	errStallPercent = errors.New("want a percentage of the time, such as 30%")
)

func (a Amount) check(signal Signal) error {
	switch {
	case signal.kind().unit == unitTime && a.Quantity != 0:
		return errStallPercent
	case a.Quantity != 0 && a.Percent != 0:
		return errors.New("want a quantity or a percentage, not both")
	case a.Quantity < 0:
		return errors.New("want a quantity that is not negative")
	case !(a.Percent >= 0 && a.Percent <= 100): // NaN too
		return errPercent
	}
	return nil
}

// Threshold is one rule that Settings make.
type Threshold struct {
	Signal         Signal        `json:"signal"`
	Value          Amount        `json:"value"`                 // met when less is available, or for MemoryStall when it is exceeded
	GracePeriod    time.Duration `json:"gracePeriod,omitempty"` // zero for a hard threshold
	MinimumReclaim Amount        `json:"minimumReclaim,omitzero"`
}

// String returns the threshold as the flags take it: memory.available<100Mi.
func (t Threshold) String() string { return string(t.Signal) + t.Signal.operator() + t.Value.String() }

func (t Threshold) hard() bool { return t.GracePeriod == 0 }

// Thresholds checks the settings and returns their thresholds, with the kubelet's
// defaults, by signal and with the hard one first.
//
// A [Policy] adds the defaults of memory.stall and pid.available. It also gives
// allocatableMemory.available the hard thresholds of memory.available, and containerfs
// all those of the filesystem that holds it. An entry of the signal's own in Hard or Soft, even a zero one, replaces what it
// would have taken from that map.
func (s Settings) Thresholds() ([]Threshold, error) {
	if err := s.check(); err != nil {
		return nil, err
	}
	return s.thresholds(), nil
}

func (s Settings) thresholds() []Threshold {
	var all []Threshold
	for _, kind := range signalKinds {
		signal := kind.signal
		hard, ok := s.Hard[signal]
		if !ok && !s.NoDefaults {
			hard = kind.kubeletDefault
		}
		all = append(all,
			Threshold{signal, hard, 0, s.MinimumReclaim[signal]},
			Threshold{signal, s.Soft[signal], s.SoftGracePeriod[signal], s.MinimumReclaim[signal]})
	}
	return slices.DeleteFunc(all, func(t Threshold) bool { return t.Value.off() })
}

// has reports whether s sets a threshold for signal, and does not merely leave it its default.
func (s Settings) has(signal Signal) bool { return !s.Hard[signal].off() || !s.Soft[signal].off() }

func (s Settings) check() error {
	c := conf.For("eviction: Settings")
	checkEach(c, "Hard", s.Hard, Amount.check)
	checkEach(c, "Soft", s.Soft, Amount.check)
	checkEach(c, "MinimumReclaim", s.MinimumReclaim, Amount.check)
	checkEach(c, "SoftGracePeriod", s.SoftGracePeriod, func(d time.Duration, _ Signal) error { return checkGracePeriod(d) })
	for _, kind := range signalKinds {
		signal := kind.signal
		if _, ok := s.SoftGracePeriod[signal]; !ok && !s.Soft[signal].off() {
			c.Fail("SoftGracePeriod", fmt.Sprintf("lacks %s, which has a soft threshold: want one such as %[1]s=1m30s", signal))
		}
	}
	c.Duration("PressureTransitionPeriod", &s.PressureTransitionPeriod, defaultTransitionPeriod)
	return c.Err()
}

func checkEach[V any](c *conf.Checker, field string, values map[Signal]V, check func(V, Signal) error) {
	for _, signal := range slices.Sorted(maps.Keys(values)) {
		if err := signal.check(); err != nil {
			c.Fail(field, "has an "+err.Error())
		} else if err := check(values[signal], signal); err != nil {
			c.Fail(field, fmt.Sprintf("has the bad value %v for %s: %v", values[signal], signal, err))
		}
	}
}

func checkGracePeriod(d time.Duration) error {
	if d < 0 {
		return errors.New("want a duration that is not negative")
	}
	return nil
}

const defaultTransitionPeriod = 5 * time.Minute

func (s Settings) transitionPeriod() time.Duration {
	if s.NoPressureTransitionPeriod {
		return 0
	}
	return cmp.Or(s.PressureTransitionPeriod, defaultTransitionPeriod)
}
