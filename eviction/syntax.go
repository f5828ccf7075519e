package eviction

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/podrig/podrig/internal/bounded"
	"github.com/podrig/podrig/internal/quantity"
)

// excerpt is as much of a bad input as an error quotes.
func excerpt(text string) string { return bounded.Text(text, 100) }

// ParseQuantity parses a Kubernetes quantity, such as 100Mi, 1.5G or 1e6. It rounds
// away from zero, so 100m, which is a tenth, gives 1. A value that does not fit an
// int64 is an error, as are more than 256 characters and an exponent beyond ±1000.
func ParseQuantity(s string) (int64, error) {
	n, err := quantity.Parse(s)
	if err != nil {
		return 0, fmt.Errorf("eviction: bad quantity %q: %w", excerpt(s), err)
	}
	return n, nil
}

// Set adds the items of a list, and replaces those of the same signal. After an
// error nothing has changed.
func (t *Thresholds) Set(list string) error { return setList(t, list, cutThreshold, parseThreshold) }

// Set is like [Thresholds.Set].
func (g *GracePeriods) Set(list string) error {
	return setList(g, list, cutAssignment("memory.available=1m30s"), parseSoftGracePeriod)
}

// Set is like [Thresholds.Set].
func (m *MinimumReclaims) Set(list string) error {
	return setList(m, list, cutAssignment("imagefs.available=2Gi"), parseAmount)
}

func (t Thresholds) String() string      { return formatList(t, Signal.operator) }
func (g GracePeriods) String() string    { return formatList(g, equals) }
func (m MinimumReclaims) String() string { return formatList(m, equals) }

func equals(Signal) string { return "=" }

// cutFunc splits an item of a list into the name of its signal and its value.
type cutFunc func(item string) (name, value string, err error)

const wantItem = "want a signal, the operator %q and a value, such as %s"

func cutAssignment(example string) cutFunc {
	return func(item string) (name, value string, err error) {
		name, value, ok := strings.Cut(item, "=")
		if !ok {
			err = fmt.Errorf(wantItem, "=", example)
		}
		return name, value, err
	}
}

func cutThreshold(item string) (name, value string, err error) {
	operator, reversed, example := "<", ">", "memory.available<100Mi"
	for _, kind := range signalKinds {
		if kind.unit == unitTime && strings.HasPrefix(item, string(kind.signal)) {
			operator, reversed, example = ">", "<", string(kind.signal)+">30%"
		}
	}
	name, value, ok := strings.Cut(item, operator)
	if ok {
		return name, value, nil
	}
	if name, _, ok = strings.Cut(item, reversed); !ok {
		return "", "", fmt.Errorf(wantItem, operator, example)
	}
	if err := Signal(strings.TrimSpace(name)).check(); err != nil {
		return "", "", err // a misspelt signal has no right way round
	}
	return "", "", fmt.Errorf(wantItem+"; this comparison is the wrong way round", operator, example)
}

func parseAmount(signal Signal, s string) (a Amount, err error) {
	if number, ok := strings.CutSuffix(s, "%"); ok {
		if a.Percent, err = strconv.ParseFloat(number, 64); err != nil {
			return Amount{}, errPercent
		}
		return a, a.check(signal)
	}
	if signal.kind().unit == unitTime {
		return Amount{}, errStallPercent
	}
	a.Quantity, err = quantity.Parse(s)
	if errors.Is(err, quantity.ErrSyntax) {
		return Amount{}, fmt.Errorf("%w, or a percentage, such as 10%%", err)
	}
	return a, cmp.Or(err, a.check(signal))
}

func parseThreshold(signal Signal, s string) (Amount, error) {
	a, err := parseAmount(signal, s)
	switch {
	case err != nil:
		return Amount{}, err
	case a.Percent == 100:
		return Amount{}, nil
	case a == Amount{} && !strings.HasSuffix(s, "%"):
		return Amount{}, errors.New("want more than zero, or 0% to switch the threshold off")
	}
	return a, nil
}

func parseSoftGracePeriod(_ Signal, s string) (time.Duration, error) { return parseGracePeriod(s) }

func parseGracePeriod(s string) (time.Duration, error) {
	d, err := time.ParseDuration(s)
	if err != nil {
		return 0, errors.New("want a duration with a unit, such as 1m30s")
	}
	return d, checkGracePeriod(d)
}

func setList[M ~map[Signal]V, V any](into *M, list string, cut cutFunc, parse func(Signal, string) (V, error)) error {
	items := map[string]string{}
	for item := range strings.SplitSeq(list, ",") {
		if item = strings.TrimSpace(item); item == "" {
			continue
		}
		name, value, err := cut(item)
		if err != nil {
			return fmt.Errorf("eviction: bad item %q: %w", excerpt(item), err)
		}
		items[strings.TrimSpace(name)] = value
	}
	parsed, err := parseMap(items, parse)
	if err != nil {
		return fmt.Errorf("eviction: %w", err)
	}
	// A new map, because copies of a Settings share the old one.
	merged := M{}
	maps.Copy(merged, *into)
	maps.Copy(merged, parsed)
	*into = merged
	return nil
}

func parseMap[V any](items map[string]string, parse func(Signal, string) (V, error)) (map[Signal]V, error) {
	if len(items) == 0 {
		return nil, nil
	}
	parsed := map[Signal]V{}
	for _, name := range slices.Sorted(maps.Keys(items)) {
		signal, text := Signal(strings.TrimSpace(name)), strings.TrimSpace(items[name])
		if err := signal.check(); err != nil {
			return nil, err
		}
		value, err := parse(signal, text)
		if err != nil {
			return nil, fmt.Errorf("bad value %q for %s: %w", excerpt(text), signal, err)
		}
		parsed[signal] = value
	}
	return parsed, nil
}

func formatList[V fmt.Stringer](values map[Signal]V, operator func(Signal) string) string {
	var items []string
	for _, signal := range slices.Sorted(maps.Keys(values)) {
		items = append(items, string(signal)+operator(signal)+values[signal].String())
	}
	return strings.Join(items, ",")
}

// AddFlags binds s to the kubelet's flags: --eviction-hard, --eviction-soft,
// --eviction-soft-grace-period, --eviction-minimum-reclaim,
// --eviction-max-pod-grace-period and --eviction-pressure-transition-period. It adds
// one of its own, --eviction-no-defaults. Flags override what s holds, signal by signal.
func (s *Settings) AddFlags(fs *flag.FlagSet) {
	fs.Var(&s.Hard, "eviction-hard",
		"`thresholds` that evict at once, such as memory.available<1Gi,nodefs.available<10%,memory.stall>30%; other signals keep their defaults")
	fs.BoolVar(&s.NoDefaults, "eviction-no-defaults", s.NoDefaults,
		"drop the default hard thresholds")
	fs.Var(&s.Soft, "eviction-soft",
		"`thresholds` that evict once met for their grace period, such as memory.available<1.5Gi")
	fs.Var(&s.SoftGracePeriod, "eviction-soft-grace-period",
		"grace `periods` of the soft thresholds, such as memory.available=1m30s")
	fs.Var(&s.MinimumReclaim, "eviction-minimum-reclaim",
		"`amounts` to free beyond a threshold that was met, such as imagefs.available=2Gi")
	fs.Func("eviction-max-pod-grace-period",
		"most `seconds` that a pod gets to stop in a soft eviction; by default, as many as it asks for", s.setMaxPodGracePeriod)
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
	s.SoftGracePeriod, err = parseMap(k.SoftGracePeriod, parseSoftGracePeriod)
	note("evictionSoftGracePeriod", err)
	s.MinimumReclaim, err = parseMap(k.MinimumReclaim, parseAmount)
	note("evictionMinimumReclaim", err)
	if text := strings.TrimSpace(k.PressureTransitionPeriod); text != "" {
		if s.PressureTransitionPeriod, err = parseGracePeriod(text); err != nil {
			note("evictionPressureTransitionPeriod", fmt.Errorf("bad value %q: %w", excerpt(text), err))
		}
	}
	if len(errs) > 0 {
		return Settings{}, errors.Join(errs...)
	}
	return s, nil
}
