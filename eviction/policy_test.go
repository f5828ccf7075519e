package eviction_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/eviction"
)

func TestThresholdsOverTime(t *testing.T) {
	const missing = -1
	type sample struct {
		at               time.Duration
		available        int64
		pressure, evicts bool
	}
	noDelay := softMemory()
	noDelay.SoftGracePeriod[eviction.MemoryAvailable], noDelay.NoPressureTransitionPeriod = 0, true
	for name, tc := range map[string]struct {
		settings eviction.Settings
		samples  []sample
	}{
		"strictly below, and the transition period": {eviction.Settings{}, []sample{
			{0, 100 * Mi, false, false},
			{time.Minute, 100*Mi - 1, true, true},
			{6*time.Minute - 1, Gi, true, false},
			{6 * time.Minute, Gi, false, false},
		}},
		"minimum reclaim": {eviction.Settings{
			Hard:                       eviction.Thresholds{eviction.MemoryAvailable: {Percent: 10}},
			MinimumReclaim:             eviction.MinimumReclaims{eviction.MemoryAvailable: {Quantity: 500 * Mi}},
			NoPressureTransitionPeriod: true,
		}, []sample{
			{0, Gi, false, false},
			{1, Gi - 1, true, true},
			{2, 1524*Mi - 1, true, true},
			{3, 1524 * Mi, false, false},
			{4, Gi, false, false},
		}},
		"one healthy sample restarts a grace period": {softMemory(), []sample{
			{0, 500 * Mi, true, false},
			{59 * time.Second, Gi, true, false},
			{60 * time.Second, 500 * Mi, true, false},
			{119 * time.Second, 500 * Mi, true, false},
			{120 * time.Second, 500 * Mi, true, true},
		}},
		"a missing signal neither evicts nor heals": {softMemory(), []sample{
			{0, 500 * Mi, true, false},
			{time.Minute, missing, true, false},
			{61 * time.Second, 500 * Mi, true, true},
			{62 * time.Second, missing, true, false},
			{time.Hour, missing, false, false},
		}},
		"a grace period of zero": {noDelay, []sample{{0, 500 * Mi, true, true}, {0, Gi, false, false}}},
	} {
		p := newPolicy(t, eviction.Config{Settings: tc.settings})
		for _, s := range tc.samples {
			o := reading(eviction.MemoryAvailable, s.available)
			if s.available == missing {
				o.Signals = nil
			}
			p.Observe(epoch.Add(s.at), o)
			assert.Equal(t, s.pressure, len(p.Conditions(epoch.Add(s.at))) == 1, "%s: %+v", name, s)
			assert.Equal(t, s.evicts, len(p.Breaches()) == 1, "%s: %+v", name, s)
		}
	}
}

func TestEverySignalHasItsCondition(t *testing.T) {
	for signal, want := range map[eviction.Signal]eviction.Condition{
		"memory.available": "MemoryPressure", "allocatableMemory.available": "MemoryPressure", "pid.available": "PIDPressure",
		"nodefs.available": "DiskPressure", "imagefs.available": "DiskPressure", "containerfs.available": "DiskPressure",
		"nodefs.inodesFree": "DiskPressure", "imagefs.inodesFree": "DiskPressure", "containerfs.inodesFree": "DiskPressure",
	} {
		p := newPolicy(t, eviction.Config{Settings: eviction.Settings{Hard: eviction.Thresholds{eviction.PIDAvailable: {Quantity: 9}}}})
		p.Observe(epoch, reading(signal, 1))
		assert.Equal(t, []eviction.Condition{want}, p.Conditions(epoch), signal)
		require.Len(t, p.Breaches(), 1, signal)
		assert.Equal(t, signal, p.Breaches()[0].Threshold.Signal)
	}
}

func TestDerivedThresholds(t *testing.T) {
	for _, tc := range []struct {
		signal eviction.Signal
		layout eviction.Layout
		own    string
		want   string
	}{
		{eviction.AllocatableMemoryAvailable, "", "memory.available<1Gi", "[allocatableMemory.available<1Gi]"},
		{eviction.AllocatableMemoryAvailable, "", "allocatableMemory.available<5Mi", "[allocatableMemory.available<5Mi]"},
		{eviction.AllocatableMemoryAvailable, "", "allocatableMemory.available<0%", "[]"},
		{eviction.ContainerFSAvailable, eviction.LayoutSingle, "", "[containerfs.available<10%]"},
		{eviction.ContainerFSAvailable, eviction.LayoutSplit, "", "[containerfs.available<10%]"},
		{eviction.ContainerFSAvailable, eviction.LayoutSeparate, "", "[containerfs.available<15%]"},
		{eviction.ContainerFSAvailable, eviction.LayoutSeparate, "containerfs.available<1%", "[containerfs.available<1%]"},
	} {
		settings := softMemory()
		require.NoError(t, settings.Hard.Set(tc.own))
		p, o := newPolicy(t, eviction.Config{Settings: settings}), reading(tc.signal, 0)
		o.Layout = tc.layout
		p.Observe(epoch, o)
		p.Observe(epoch.Add(time.Hour), o)
		var got []eviction.Threshold
		for _, b := range p.Breaches() {
			got = append(got, b.Threshold)
		}
		assert.Equal(t, tc.want, fmt.Sprint(got), "%+v", tc)
	}
}

func TestBreachesComeMemoryFirstAndHardFirst(t *testing.T) {
	p := newPolicy(t, eviction.Config{Settings: softMemory()})
	o := reading(eviction.NodeFSAvailable, 0)
	o.Signals[eviction.MemoryAvailable] = eviction.Reading{Available: 500 * Mi}
	o.Signals[eviction.AllocatableMemoryAvailable] = eviction.Reading{Available: Mi}
	p.Observe(epoch, o)
	p.Observe(epoch.Add(time.Minute), o)
	assert.Equal(t, "[allocatableMemory.available is 1Mi, and the hard threshold is 100Mi"+
		" memory.available is 500Mi, and the soft threshold is 1Gi"+
		" nodefs.available is 0, and the hard threshold is 1Gi]", fmt.Sprint(p.Breaches()))
}

func TestMinimumReclaimStartsAfterTheGracePeriod(t *testing.T) {
	settings := softMemory()
	settings.MinimumReclaim = eviction.MinimumReclaims{eviction.MemoryAvailable: {Quantity: 500 * Mi}}
	p := newPolicy(t, eviction.Config{Settings: settings})
	for minute, step := range []struct {
		available int64
		breaches  int
	}{{Gi - 1, 0}, {Gi, 0}, {Gi, 0}, {Gi - 1, 0}, {Gi - 1, 1}, {1524*Mi - 1, 1}, {1524 * Mi, 0}} {
		p.Observe(epoch.Add(time.Duration(minute)*time.Minute), reading(eviction.MemoryAvailable, step.available))
		assert.Len(t, p.Breaches(), step.breaches, "minute %d", minute)
	}
}

func TestAHundredPercentIsOffInCodeToo(t *testing.T) {
	p := newPolicy(t, eviction.Config{Settings: eviction.Settings{
		Hard: eviction.Thresholds{eviction.MemoryAvailable: {Percent: 100}},
		Soft: eviction.Thresholds{eviction.MemoryAvailable: {Percent: 100}},
	}})
	p.Observe(epoch, reading(eviction.MemoryAvailable, 0))
	assert.Empty(t, p.Conditions(epoch))
}
