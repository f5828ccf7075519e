package startupmonitor_test

import (
	"flag"
	"testing"

	"github.com/stretchr/testify/require"

	sm "github.com/podrig/podrig/startupmonitor"
	"github.com/podrig/podrig/startupmonitor/staticpod"
)

func parse(t *testing.T, args []string) (cfg sm.Config, layout staticpod.Layout) {
	fs := flag.NewFlagSet("", flag.ContinueOnError)
	cfg.AddFlags(fs)
	layout.AddFlags(fs)
	require.NoError(t, fs.Parse(args))
	return cfg, layout
}

func TestLibraryGoFlags(t *testing.T) {
	cfg, layout := parse(t, []string{
		"--fallback-timeout-duration=300s", "--target-name=api", "--manifests-dir=/m", "--resource-dir=/r",
		"--installer-lock-file=/l", "--revision=8",
	})
	require.Equal(t, sm.Config{Timeout: 300 * s, Revision: 8}, cfg)
	require.Equal(t, staticpod.Layout{TargetName: "api", ManifestsDir: "/m", ResourceDir: "/r", LockFile: "/l"}, layout)
}

func TestArgsRoundTrip(t *testing.T) {
	require.Empty(t, sm.Config{}.Args())
	cfg := sm.Config{
		Revision: 1, Topology: sm.SingleReplica, Timeout: 2, Extension: 3, NoExtension: true, MaxTimeout: 4, RetryIncrement: 5,
		MaxAttempts: 6, StabilityWindow: 7, NoStabilityWindow: true, PollPeriod: 8, CheckTimeout: 9,
		BlindGrace: 10, StoreRetryTimeout: 11, ReportOnly: true, MaxStarts: 12,
	}
	layout := staticpod.Layout{TargetName: "t", ManifestsDir: "m m", ResourceDir: "r"}
	gotConfig, gotLayout := parse(t, append(cfg.Args(), layout.Args()...))
	require.Equal(t, cfg, gotConfig)
	require.Equal(t, layout, gotLayout)
}

func TestBadConfigNamesTheField(t *testing.T) {
	for field, cfg := range map[string]sm.Config{
		"Timeout": {Timeout: -1}, "Topology": {Topology: "single"}, "MaxTimeout": {MaxTimeout: s},
		"MaxAttempts": {MaxAttempts: -1}, "Revision": {Revision: -1}, "PollPeriod": {PollPeriod: -1},
	} {
		_, err := sm.New(newRig(t).store, sm.All(), cfg)
		require.ErrorContains(t, err, "startupmonitor: Config."+field)
	}
}
