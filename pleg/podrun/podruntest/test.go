package podruntest

import (
	"cmp"
	"context"
	"encoding/hex"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/podrig/podrig/pleg/podrun"
)

// Agent builds your agent on a node, and runs it until ctx ends. It is called again after each
// crash, so it has to keep nothing between calls. It runs in a synctest bubble: leave each Clock
// nil, and set each NoJitter so that a failure replays.
//
// It may return an error if a call has failed, as a program may exit. It is then started again.
type Agent[C any] func(ctx context.Context, node *Node[C]) error

// Config says what an agent is tested with. Its zero value works for an agent on podrun.
type Config[C any] struct {
	// Seeds is how many random scenarios are played. Default: 100.
	Seeds int
	// SeedsOnly leaves out the scenarios with a fault at each call, which are some hundreds.
	SeedsOnly bool
	// Adapt changes each pod that the control plane makes up. Fill in the containers' Spec
	// if your agent reads it, and take out what it does not support: the rules follow the pod
	// as you leave it. Keep its Version, which no other pod of the run has.
	Adapt func(*podrun.Pod[C])
	// NoSandboxes is for an agent that cannot drive a [podrun.Sandboxer].
	NoSandboxes bool
	// ControlPlaneReplaces lets the agent fail a pod that is evicted or does not fit, as the
	// field of podrun's Config does.
	ControlPlaneReplaces bool
	// Patience is the virtual time that the agent has to converge, after the faults and after
	// each call that it gave up. It has to exceed the agent's longest timeout. Default: 45m.
	Patience time.Duration
	// Setup is called at the start of each run, in its bubble. Runs never overlap, so it may
	// put fakes of your own into variables that the Agent reads as it starts.
	Setup func(*World[C])
}

const (
	defaultSeeds    = 100
	defaultPatience = 45 * time.Minute
	// The fuzzer gives up on an input after ten seconds.
	shrinkLimit, fuzzShrinkLimit = time.Minute, 5 * time.Second

	replayVariable = "PODRUNTEST_REPLAY"
	seedsVariable  = "PODRUNTEST_SEEDS"
)

// Test plays the scenarios of [Explore], and fails t with the story of the first that breaks a rule.
func Test[C any](t *testing.T, agent Agent[C], cfg Config[C]) {
	t.Helper()
	r, _ := Explore(t, agent, cfg)
	tell(t, r)
}

// Explore plays scenarios until one breaks a rule, and returns that one, shrunk, and how many it
// played before shrinking. If none does, the Result has no Rule.
//
// It first plays Config.Seeds random scenarios. Then it learns the calls of a run with no fault,
// and crashes the agent before and after each of them. It also has each fail, and hang, but for
// a read that is a repeat.
//
// PODRUNTEST_SEEDS=5000, or 1001-2000 for a range, has it play those seeds and nothing else.
// PODRUNTEST_REPLAY, as a failure prints it, has it play that one scenario.
func Explore[C any](t *testing.T, agent Agent[C], cfg Config[C]) (failure Result, played int) {
	t.Helper()
	if s, ok := replayed(t); ok {
		return Play(t, agent, cfg, s), 1
	}
	breaks := func(s Scenario, l *learner) bool {
		played++
		if r := play(t, agent, cfg, s, l); r.Rule != "" {
			failure = shrink(func(s Scenario) Result { return Play(t, agent, cfg, s) }, r, shrinkLimit)
		}
		return failure.Rule != ""
	}
	first, last, only := seeds(t, cfg.Seeds)
	for seed := first; seed <= last; seed++ {
		if breaks(Seed(seed), nil) {
			t.Logf("seed %d breaks a rule", seed)
			return failure, played
		}
	}
	if only || cfg.SeedsOnly {
		return failure, played
	}
	for _, clean := range cleanRuns() {
		calls := &learner{counts: map[Op]int{}, seen: map[callKey]int{}, taken: script{flags: clean.flags}}
		if breaks(clean.encode(), calls) {
			return failure, played
		}
		for _, s := range calls.scenarios {
			if breaks(s, nil) {
				return failure, played
			}
		}
	}
	return failure, played
}

// Fuzz makes f a fuzz test whose inputs are scenarios, starting from a few seeds.
func Fuzz[C any](f *testing.F, agent Agent[C], cfg Config[C]) {
	f.Helper()
	replay, replaying := replayed(f)
	if replaying {
		f.Add([]byte(replay))
	} else {
		for seed := range uint64(10) {
			f.Add([]byte(Seed(seed + 1)))
		}
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		r := Play(t, agent, cfg, slices.Clone(input))
		if r.Rule != "" && !replaying {
			r = shrink(func(s Scenario) Result { return Play(t, agent, cfg, s) }, r, fuzzShrinkLimit)
		}
		tell(t, r)
	})
}

func tell(t *testing.T, r Result) {
	t.Helper()
	if r.Rule == "" {
		if len(r.Story) > 0 && os.Getenv(replayVariable) != "" {
			t.Logf("no rule was broken:\n%s", r)
		}
		return
	}
	names := strings.Split(t.Name(), "/")
	if strings.HasPrefix(names[0], "Fuzz") {
		names = names[:1] // the rest names an input
	}
	for i, name := range names {
		names[i] = "^" + strings.ReplaceAll(regexp.QuoteMeta(name), "'", ".") + "$"
	}
	t.Fatalf("%s\n%sreplay: %s=%x go test -run '%s'", r.Rule, r, replayVariable, r.Scenario.decode().encode(), strings.Join(names, "/"))
}

func replayed(t testing.TB) (Scenario, bool) {
	t.Helper()
	text := strings.TrimSpace(os.Getenv(replayVariable))
	s, err := hex.DecodeString(text)
	if err == nil && len(s) > 0 && len(s)%stepSize != headerSize {
		err = fmt.Errorf("%d bytes are not a whole scenario", len(s))
	}
	if err != nil {
		t.Fatalf("%s is not as a failure prints it: %v", replayVariable, err)
	}
	return s, text != ""
}

// seeds also reports whether they were chosen from outside.
func seeds(t *testing.T, count int) (first, last uint64, chosen bool) {
	t.Helper()
	if count < 0 {
		t.Fatalf("podruntest: Config.Seeds is %d, and must not be negative", count)
	}
	text := strings.TrimSpace(os.Getenv(seedsVariable))
	if text == "" {
		return 1, uint64(cmp.Or(count, defaultSeeds)), false
	}
	from, to, isRange := strings.Cut(text, "-")
	if !isRange {
		from, to = "1", from
	}
	first, err1 := strconv.ParseUint(strings.TrimSpace(from), 10, 63)
	last, err2 := strconv.ParseUint(strings.TrimSpace(to), 10, 63)
	if err1 != nil || err2 != nil || last < first {
		t.Fatalf("%s is %q, and has to be a count such as 5000 or a range such as 1001-2000", seedsVariable, text)
	}
	return first, last, true
}
