package eviction

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// Thresholds are threshold values by signal. As a [flag.Value] they take
// "memory.available<1Gi,nodefs.available<10%", where 0% and 100% mean off.
type Thresholds map[Signal]Amount

// GracePeriods are grace periods by signal. As a [flag.Value] they take
// "memory.available=1m30s".
type GracePeriods map[Signal]time.Duration

// MinimumReclaims are amounts to reclaim by signal. As a [flag.Value] they take
// "imagefs.available=2Gi,nodefs.available=5%".
type MinimumReclaims map[Signal]Amount

// Set adds the items of a list, and replaces those of the same signal. After an
// error nothing has changed.
func (t *Thresholds) Set(list string) error {
	return setList(t, list, "<", "memory.available<100Mi", parseThreshold)
}

// Set is like [Thresholds.Set].
func (g *GracePeriods) Set(list string) error {
	return setList(g, list, "=", "memory.available=1m30s", parseGracePeriod)
}

// Set is like [Thresholds.Set].
func (m *MinimumReclaims) Set(list string) error {
	return setList(m, list, "=", "imagefs.available=2Gi", parseAmount)
}

func (t Thresholds) String() string      { return formatList(t, "<") }
func (g GracePeriods) String() string    { return formatList(g, "=") }
func (m MinimumReclaims) String() string { return formatList(m, "=") }

func parseThreshold(s string) (Amount, error) {
	a, err := parseAmount(s)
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

func parseGracePeriod(s string) (time.Duration, error) {
	d, err := time.ParseDuration(s)
	if err != nil {
		return 0, errors.New("want a duration with a unit, such as 1m30s")
	}
	return d, checkGracePeriod(d)
}

func checkGracePeriod(d time.Duration) error {
	if d < 0 {
		return errors.New("want a duration that is not negative")
	}
	return nil
}

func setList[M ~map[Signal]V, V any](into *M, list, operator, example string, parse func(string) (V, error)) error {
	items := map[string]string{}
	for item := range strings.SplitSeq(list, ",") {
		if item = strings.TrimSpace(item); item == "" {
			continue
		}
		name, value, ok := strings.Cut(item, operator)
		if !ok {
			return fmt.Errorf("eviction: bad item %q: want a signal, the operator %q and a value, such as %s", item, operator, example)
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

func parseMap[V any](items map[string]string, parse func(string) (V, error)) (map[Signal]V, error) {
	if len(items) == 0 {
		return nil, nil
	}
	parsed := map[Signal]V{}
	for _, name := range slices.Sorted(maps.Keys(items)) {
		signal, text := Signal(strings.TrimSpace(name)), strings.TrimSpace(items[name])
		if err := signal.check(); err != nil {
			return nil, err
		}
		value, err := parse(text)
		if err != nil {
			return nil, fmt.Errorf("bad value %q for %s: %w", text, signal, err)
		}
		parsed[signal] = value
	}
	return parsed, nil
}

func formatList[V fmt.Stringer](values map[Signal]V, operator string) string {
	var items []string
	for _, signal := range slices.Sorted(maps.Keys(values)) {
		items = append(items, string(signal)+operator+values[signal].String())
	}
	return strings.Join(items, ",")
}
