package eviction

import (
	"errors"
	"flag"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// AddFlags binds s to the kubelet's flags: --eviction-hard, --eviction-soft,
// --eviction-soft-grace-period, --eviction-minimum-reclaim,
// --eviction-max-pod-grace-period and --eviction-pressure-transition-period. It adds
// one of its own, --eviction-no-defaults. Flags override what s holds, signal by signal.
func (s *Settings) AddFlags(fs *flag.FlagSet) {
	fs.Var(&s.Hard, "eviction-hard",
		"`thresholds` that evict at once, such as memory.available<1Gi,nodefs.available<10%; other signals keep their defaults")
	fs.BoolVar(&s.NoDefaults, "eviction-no-defaults", s.NoDefaults,
		"drop the default hard thresholds")
	fs.Var(&s.Soft, "eviction-soft",
		"`thresholds` that evict once met for their grace period, such as memory.available<1.5Gi")
	fs.Var(&s.SoftGracePeriod, "eviction-soft-grace-period",
		"grace `periods` of the soft thresholds, such as memory.available=1m30s")
	fs.Var(&s.MinimumReclaim, "eviction-minimum-reclaim",
		"`amounts` to free beyond a threshold that was met, such as imagefs.available=2Gi")
	fs.Func("eviction-max-pod-grace-period",
		"most `seconds` that a pod gets to stop in a soft eviction; if negative, as many as it asks for", s.setMaxPodGracePeriod)
	fs.Func("eviction-pressure-transition-period",
		fmt.Sprintf("`duration` for which a condition outlasts its pressure (default %v)", s.transitionPeriod()), s.setTransitionPeriod)
}

func (s *Settings) setMaxPodGracePeriod(text string) error {
	seconds, err := strconv.ParseInt(strings.TrimSpace(text), 10, 32)
	if err != nil {
		return errors.New("eviction: want a whole number of seconds with no unit, such as 30")
	}
	s.MaxPodGracePeriod = time.Duration(seconds) * time.Second
	return nil
}

func (s *Settings) setTransitionPeriod(text string) error {
	d, err := parseGracePeriod(strings.TrimSpace(text))
	if err != nil {
		return fmt.Errorf("eviction: %w", err)
	}
	s.PressureTransitionPeriod, s.NoPressureTransitionPeriod = d, d == 0
	return nil
}

// KubeletConfig is the eviction fields of a KubeletConfiguration, as its file has them.
type KubeletConfig struct {
	Hard              map[string]string `json:"evictionHard,omitempty"`
	Soft              map[string]string `json:"evictionSoft,omitempty"`
	SoftGracePeriod   map[string]string `json:"evictionSoftGracePeriod,omitempty"`
	MinimumReclaim    map[string]string `json:"evictionMinimumReclaim,omitempty"`
	MaxPodGracePeriod int32             `json:"evictionMaxPodGracePeriod,omitempty"` // in seconds
	// PressureTransitionPeriod is a duration. As in the kubelet's file, 0s means the default.
	PressureTransitionPeriod string `json:"evictionPressureTransitionPeriod,omitempty"`
	// MergeDefaults, if set to false, makes a Hard that is not nil replace all the
	// defaults. Left out, it counts as true, where the kubelet takes it as false.
	MergeDefaults *bool `json:"mergeDefaultEvictionSettings,omitempty"`
}

// Settings parses the fields. An error names the field as the file does. That each
// soft threshold has a grace period is checked on use, since a flag may yet add it.
func (k KubeletConfig) Settings() (Settings, error) {
	var errs []error
	note := func(field string, err error) {
		if err != nil {
			errs = append(errs, fmt.Errorf("eviction: %s: %w", field, err))
		}
	}
	s := Settings{
		NoDefaults:        k.Hard != nil && k.MergeDefaults != nil && !*k.MergeDefaults,
		MaxPodGracePeriod: time.Duration(k.MaxPodGracePeriod) * time.Second,
	}
	var err error
	s.Hard, err = parseMap(k.Hard, parseThreshold)
	note("evictionHard", err)
	s.Soft, err = parseMap(k.Soft, parseThreshold)
	note("evictionSoft", err)
	s.SoftGracePeriod, err = parseMap(k.SoftGracePeriod, parseGracePeriod)
	note("evictionSoftGracePeriod", err)
	s.MinimumReclaim, err = parseMap(k.MinimumReclaim, parseAmount)
	note("evictionMinimumReclaim", err)
	if text := strings.TrimSpace(k.PressureTransitionPeriod); text != "" {
		if s.PressureTransitionPeriod, err = parseGracePeriod(text); err != nil {
			note("evictionPressureTransitionPeriod", fmt.Errorf("bad value %q: %w", text, err))
		}
	}
	if len(errs) > 0 {
		return Settings{}, errors.Join(errs...)
	}
	return s, nil
}
