package pressure

import (
	"cmp"
	"flag"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/resource"
	cliflag "k8s.io/component-base/cli/flag"
	kubelet "k8s.io/kubernetes/pkg/kubelet/eviction"
	kubeletapi "k8s.io/kubernetes/pkg/kubelet/eviction/api"

	"github.com/podrig/podrig/eviction"
)

var flagNames = [...]string{"eviction-hard", "eviction-soft", "eviction-soft-grace-period", "eviction-minimum-reclaim"}

var startsWithNumber = regexp.MustCompile(`^[+-]?\.?\d`)

// flags are the values of flagNames.
type flags [len(flagNames)]string

// deliberate lists each way in which a value may parse otherwise than in the kubelet.
// docs/migrating gives the reasons.
var deliberate = []struct {
	name    string
	applies func(flag, value string) bool
}{
	{"a number needs a digit", func(_, v string) bool {
		_, err := resource.ParseQuantity(v)
		return err == nil && !startsWithNumber.MatchString(v)
	}},
	{"a quantity fits an int64", func(_, v string) bool {
		q, err := resource.ParseQuantity(v)
		return err == nil && q.CmpInt64(math.MaxInt64) >= 0
	}},
	{"one percent sign", func(_, v string) bool { return strings.HasSuffix(v, "%%") }},
	{"NaN is no percentage", func(_, v string) bool { return math.IsNaN(percent(v)) }},
	{"0% and 100% mean off however they are spelled", func(flag, v string) bool {
		return flag != "eviction-minimum-reclaim" && v != "0%" && v != "100%" && (percent(v) == 0 || percent(v) == 100)
	}},
	{"a minimum reclaim may be 0%, and no more than 100%", func(flag, v string) bool {
		return flag == "eviction-minimum-reclaim" && (percent(v) == 0 || percent(v) > 100)
	}},
}

// percent returns -1 for what is no percentage.
func percent(value string) float64 {
	number, ok := strings.CutSuffix(value, "%")
	if p, err := strconv.ParseFloat(number, 64); ok && err == nil {
		return p
	}
	return -1
}

func TestThresholdsAgreeWithTheKubelet(t *testing.T) {
	rng := rand.New(rand.NewPCG(5, 6))
	seen := map[string]int{}
	for range 50_000 {
		f, excuses := randomFlags(rng)
		want, theirErr := parseAsKubelet(f)
		got, ourErr := parse(f)
		switch {
		case theirErr != nil && ourErr != nil:
			seen["both refuse"]++
		case theirErr == nil && ourErr == nil && slices.EqualFunc(want, got, sameThreshold):
			seen["both accept"]++
			seen["thresholds compared"] += len(got)
		default:
			require.NotEmpty(t, excuses, "%q\nkubelet: %+v, %v\npodrig: %+v, %v", f, want, theirErr, got, ourErr)
			if len(excuses) == 1 {
				seen[excuses[0]]++
			}
		}
	}
	t.Log(seen)
	require.Greater(t, seen["both refuse"], 5_000)
	require.Greater(t, seen["thresholds compared"], 5_000)
	for _, d := range deliberate {
		require.Positive(t, seen[d.name], "no longer a difference: %s", d.name)
	}
}

func parse(f flags) ([]eviction.Threshold, error) {
	settings, fs := eviction.Settings{NoDefaults: true}, flag.NewFlagSet("", flag.ContinueOnError)
	fs.SetOutput(io.Discard)
	settings.AddFlags(fs)
	for i, name := range flagNames {
		if err := fs.Set(name, f[i]); err != nil {
			return nil, err
		}
	}
	all, err := settings.Thresholds()
	slices.SortStableFunc(all, func(a, b eviction.Threshold) int { return cmp.Compare(a.Signal, b.Signal) })
	return all, err
}

func parseAsKubelet(f flags) ([]kubeletapi.Threshold, error) {
	var hard, soft, grace, reclaim map[string]string
	for i, value := range []flag.Value{
		cliflag.NewLangleSeparatedMapStringString(&hard), cliflag.NewLangleSeparatedMapStringString(&soft),
		cliflag.NewMapStringString(&grace), cliflag.NewMapStringString(&reclaim),
	} {
		if err := value.Set(f[i]); err != nil {
			return nil, err
		}
	}
	all, err := kubelet.ParseThresholdConfig(nil, hard, soft, grace, reclaim)
	slices.SortStableFunc(all, func(a, b kubeletapi.Threshold) int { return cmp.Compare(a.Signal, b.Signal) })
	return all, err
}

func sameThreshold(theirs kubeletapi.Threshold, ours eviction.Threshold) bool {
	return string(theirs.Signal) == string(ours.Signal) && theirs.GracePeriod == ours.GracePeriod &&
		sameAmount(theirs.Value, ours.Value) && sameAmount(*cmp.Or(theirs.MinReclaim, new(kubeletapi.ThresholdValue)), ours.MinimumReclaim)
}

// sameAmount allows a percentage the error of the kubelet's float32, and a quantity none.
func sameAmount(theirs kubeletapi.ThresholdValue, ours eviction.Amount) bool {
	const capacity = 10 << 30
	want, got := kubeletapi.GetThresholdQuantity(theirs, resource.NewQuantity(capacity, resource.BinarySI)).Value(), ours.Of(capacity)
	if theirs.Quantity != nil {
		return want == got
	}
	return math.Abs(float64(want-got)) <= 1+float64(got)/(1<<22)
}

func pick(rng *rand.Rand, from ...string) string { return from[rng.IntN(len(from))] }

// randomFlags also returns the deliberate differences that its values touch.
func randomFlags(rng *rand.Rand) (f flags, excuses []string) {
	signals := []string{
		"memory.available", "allocatableMemory.available", "nodefs.available", "nodefs.inodesFree", "imagefs.available",
		"imagefs.inodesFree", "containerfs.available", "containerfs.inodesFree", "pid.available",
	}
	signals = signals[rng.IntN(len(signals)-1):][:2] // few, so that the lists meet
	space := func() string { return pick(rng, "", "", "", " ", "\t", "\r\n") }
	for i, name := range flagNames {
		var items []string
		for range rng.IntN(3) {
			signal, operator, value := pick(rng, signals...), "<<=="[i:i+1], randomAmount(rng)
			if name == "eviction-soft-grace-period" {
				value = pick(rng, "0s", "0", "30s", "1m30s", "1.5h", "90s", "2m", "1ms", "30", "-1s")
			}
			switch rng.IntN(60) {
			case 0:
				signal = pick(rng, "mem.available", "Memory.Available", "")
			case 1:
				operator = pick(rng, ">", "<=", "=", "<", ":", "")
			case 2:
				items = append(items, space())
			}
			for _, d := range deliberate {
				if d.applies(name, value) {
					excuses = append(excuses, d.name)
				}
			}
			items = append(items, space()+signal+space()+operator+space()+value+space())
		}
		f[i] = strings.Join(items, ",")
		// The kubelet skips an empty item, but refuses one of only white space.
		if slices.ContainsFunc(items, func(item string) bool { return item != "" && strings.TrimSpace(item) == "" }) {
			excuses = append(excuses, "a blank item is skipped")
		}
	}
	return f, excuses
}

func randomAmount(rng *rand.Rand) string {
	number := fmt.Sprint(rng.IntN(110))
	switch rng.IntN(12) {
	case 0, 1:
		number += fmt.Sprint(".", rng.IntN(1000))
	case 2:
		number = pick(rng, "", "", "+", "-") + pick(rng, "0", "100", "0.0", "100.0", ".5", "5.", "007", "1e1", "", ".", "NaN", "Inf", "150")
	}
	switch rng.IntN(20) {
	case 0:
		return number + pick(rng, "MB", "mi", "K", "ki", "B", " Mi", "%%", " %", "e", "i", "Ei", "E")
	case 1, 2, 3, 4, 5, 6:
		return number + "%"
	}
	return number + pick(rng, "", "Ki", "Mi", "Gi", "Ti", "Pi", "n", "u", "m", "k", "M", "G", "T", "P", "e3", "E+2", "e-2")
}
