package eviction_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/eviction"
)

func parseFlags(s *eviction.Settings, args ...string) error {
	fs := flag.NewFlagSet("agent", flag.ContinueOnError)
	fs.SetOutput(io.Discard)
	s.AddFlags(fs)
	return fs.Parse(args)
}

func parseFile(text string) (eviction.Settings, error) {
	var k eviction.KubeletConfig
	if err := json.Unmarshal([]byte(text), &k); err != nil {
		return eviction.Settings{}, err
	}
	return k.Settings()
}

func listed(t *testing.T, s eviction.Settings) string {
	t.Helper()
	all, err := s.Thresholds()
	require.NoError(t, err)
	return fmt.Sprint(all)
}

func TestFlagsAndFileGiveTheSameSettings(t *testing.T) {
	want := eviction.Settings{
		Hard:                     eviction.Thresholds{eviction.MemoryAvailable: {Quantity: Gi}, eviction.NodeFSAvailable: {Percent: 7.5}},
		Soft:                     eviction.Thresholds{eviction.MemoryAvailable: {Quantity: 1536 * Mi}},
		SoftGracePeriod:          eviction.GracePeriods{eviction.MemoryAvailable: 90 * time.Second},
		MinimumReclaim:           eviction.MinimumReclaims{eviction.ImageFSAvailable: {Quantity: 2 * Gi}, eviction.NodeFSAvailable: {}},
		MaxPodGracePeriod:        -time.Second,
		PressureTransitionPeriod: time.Minute,
	}
	var s eviction.Settings
	require.NoError(t, parseFlags(&s,
		"--eviction-hard= memory.available<5Gi, ,memory.available < 1Gi,\r\n", "--eviction-hard=nodefs.available<7.5%",
		"--eviction-soft=memory.available<1.5Gi", "--eviction-soft-grace-period=memory.available=1m30s",
		"--eviction-minimum-reclaim=imagefs.available=2Gi,nodefs.available=0",
		"--eviction-max-pod-grace-period=-1", "--eviction-pressure-transition-period=1m"))
	assert.Equal(t, want, s)

	s, err := parseFile(`{
		"evictionHard": {"memory.available": "1Gi", "nodefs.available": " 7.5% "},
		"evictionSoft": {"memory.available": "1.5Gi"}, "evictionSoftGracePeriod": {"memory.available": "1m30s"},
		"evictionMinimumReclaim": {"imagefs.available": "2Gi", "nodefs.available": "0"},
		"evictionMaxPodGracePeriod": -1, "evictionPressureTransitionPeriod": "1m"}`)
	require.NoError(t, err)
	assert.Equal(t, want, s)

	copied := s
	require.NoError(t, parseFlags(&copied, "--eviction-hard=memory.available<2Gi", "--eviction-pressure-transition-period=0s"))
	assert.Equal(t, "memory.available<2Gi,nodefs.available<7.5%", copied.Hard.String())
	assert.True(t, copied.NoPressureTransitionPeriod)
	assert.Equal(t, want, s, "flags on a copy changed the original")
}

func TestDefaultsStayUnlessAsked(t *testing.T) {
	const disks = "nodefs.available<10% nodefs.inodesFree<5% imagefs.available<15% imagefs.inodesFree<5%]"
	for want, args := range map[string][]string{
		"[memory.available<100Mi " + disks:                 nil,
		"[memory.available<1Gi " + disks:                   {"--eviction-hard=memory.available<1Gi"},
		"[" + disks:                                        {"--eviction-hard=memory.available<0%"},
		"[pid.available<1000 " + disks:                     {"--eviction-hard=memory.available<100%,pid.available<1k"},
		"[memory.available<1Gi]":                           {"--eviction-hard=memory.available<1Gi", "--eviction-no-defaults"},
		"[memory.available<100Mi pid.available<1 " + disks: {"--eviction-hard=pid.available<100m", "--eviction-soft=nodefs.available<0%"},
	} {
		var s eviction.Settings
		require.NoError(t, parseFlags(&s, args...))
		assert.Equal(t, want, listed(t, s), args)
	}
	for text, want := range map[string]string{
		`{"evictionHard": {"memory.available": "1Gi"}}`:                                        "[memory.available<1Gi " + disks,
		`{"evictionHard": {"memory.available": "1Gi"}, "mergeDefaultEvictionSettings": true}`:  "[memory.available<1Gi " + disks,
		`{"evictionHard": {"memory.available": "1Gi"}, "mergeDefaultEvictionSettings": false}`: "[memory.available<1Gi]",
		`{"mergeDefaultEvictionSettings": false}`:                                              "[memory.available<100Mi " + disks,
	} {
		s, err := parseFile(text)
		require.NoError(t, err)
		assert.Equal(t, want, listed(t, s), text)
	}
}

func TestBadValuesAreNamed(t *testing.T) {
	for list, want := range map[string]string{
		"memory.available<100MB": `"100MB" for memory.available: want a number with no suffix or one of Ki Mi Gi`,
		"mem.available<1Gi":      `unknown signal "mem.available": want one of [memory.available`,
		"memory.available>1Gi":   `"memory.available>1Gi": want a signal, the operator "<" and a value`,
		"memory.available<=1Gi":  `"=1Gi" for memory.available: want`,
		"nodefs.available<150%":  `"150%" for nodefs.available: want a percentage from 0% to 100%`,
		"nodefs.available<NaN%":  `"NaN%" for nodefs.available: want a percentage`,
		"memory.available<0":     `"0" for memory.available: want more than zero, or 0%`,
		"memory.available<-1Gi":  `"-1Gi" for memory.available: want a quantity that is not negative`,
		"memory.stall<30%":       `the operator ">" and a value, such as memory.stall>30%; this comparison is the wrong way round`,
		"nodefs.available>10%":   `this comparison is the wrong way round`,
		"memory.stal>30%":        `unknown signal "memory.stal"`,
		"memory.stall=30%":       `want a signal, the operator ">" and a value`,
		"memory.stall>30":        `"30" for memory.stall: want a percentage of the time`,
		"memory.stall>130%":      `"130%" for memory.stall: want a percentage from 0% to 100%`,
		"memory.available<":      `"" for memory.available: want`,
	} {
		kept := eviction.Thresholds{eviction.PIDAvailable: {Quantity: 5}}
		assert.ErrorContains(t, kept.Set("pid.available<9,"+list), want)
		assert.Equal(t, "pid.available<5", kept.String())
	}
	for arg, want := range map[string]string{
		"--eviction-soft-grace-period=memory.available=30":  "want a duration with a unit",
		"--eviction-soft-grace-period=memory.available=-1s": "not negative",
		"--eviction-minimum-reclaim=memory.available<1Gi":   `the operator "="`,
		"--eviction-max-pod-grace-period=30s":               "whole number of seconds",
		"--eviction-pressure-transition-period=5":           "want a duration with a unit",
	} {
		assert.ErrorContains(t, parseFlags(new(eviction.Settings), arg), want)
	}
	_, err := parseFile(`{"evictionSoft": {"memory.available": "1GB"}, "evictionPressureTransitionPeriod": "soon"}`)
	assert.ErrorContains(t, err, `eviction: evictionSoft: bad value "1GB"`)
	assert.ErrorContains(t, err, `eviction: evictionPressureTransitionPeriod: bad value "soon"`)
}

func TestBadConfigsAreNamed(t *testing.T) {
	node := roomyNode()
	for want, cfg := range map[string]eviction.Config{
		"Settings.SoftGracePeriod lacks memory.available": {Settings: eviction.Settings{Soft: softMemory().Soft}},
		`Settings.Hard has an unknown signal "x"`:         {Settings: eviction.Settings{Hard: eviction.Thresholds{"x": {Quantity: 1}}}},
		"1Ki for memory.stall: want a percentage":         {Settings: eviction.Settings{Hard: eviction.Thresholds{eviction.MemoryStall: {Quantity: 1024}}}},
		"not both":                           {Settings: eviction.Settings{Hard: eviction.Thresholds{eviction.PIDAvailable: {Quantity: 1, Percent: 1}}}},
		"Settings.PressureTransitionPeriod":  {Settings: eviction.Settings{PressureTransitionPeriod: -1}},
		"Config.EvictTimeout":                {EvictTimeout: -1},
		"Config.MinSamplePeriod":             {SamplePeriod: time.Second, MinSamplePeriod: time.Minute},
		"Config.WorstGrowth is negative":     {WorstGrowth: eviction.Resources{eviction.Memory: -1}},
		`WorstGrowth has the resource "cpu"`: {WorstGrowth: eviction.Resources{eviction.CPU: 1}},
		"Config.Reclaimers has a nil func":   {Reclaimers: map[eviction.Resource][]eviction.ReclaimFunc{eviction.Memory: {nil}}},
	} {
		_, err := eviction.New(node, node, cfg)
		assert.ErrorContains(t, err, want)
	}
	_, err := eviction.New(node, struct{ eviction.Evictor }{node}, eviction.Config{RestartCritical: true})
	assert.ErrorContains(t, err, "Config.RestartCritical needs a Restarter")
	_, err = eviction.New(nil, node, eviction.Config{})
	assert.ErrorContains(t, err, "needs an Observer")
}

func FuzzThresholds(f *testing.F) {
	for _, seed := range []string{
		"memory.available<1.5Gi, nodefs.available<10%,", "pid.available<1e3", "imagefs.inodesFree<-0%", "a<b", "",
		"memory.available<100Mi,memory.stall>30%", "memory.stall<30%", "memory.stall > 1e1%", "memory.stall>30",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, list string) {
		var first, second eviction.Thresholds
		if err := first.Set(list); err != nil {
			require.ErrorContains(t, err, "want ")
			require.Empty(t, first)
			return
		}
		_, err := eviction.Settings{Hard: first}.Thresholds()
		require.NoError(t, err)
		require.NoError(t, second.Set(first.String()))
		require.Equal(t, first, second)
	})
}
