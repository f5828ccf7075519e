package podruntest_test

import (
	"encoding/hex"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/pleg/podrun"
	"github.com/podrig/podrig/pleg/podrun/podruntest"
)

// Each of these scenarios once broke a rule. tells is a line of its story, which shows that the bytes still mean the same.
func TestWhatPodrunOnceGotWrong(t *testing.T) {
	for name, c := range map[string]struct{ scenario, tells string }{
		"a successor that never began cut its predecessor's grace period":   {"00009000000002f2000000909200000000", "a3 in place of a1"},
		"a pod that was deleted during a crash did not hold its device":     {"0000c00000000a5d95000000140000000040007b0008", "d2 (main; needs the GPU)"},
		"a pod that was preempted while the store was down kept its device": {"000000000000086e00000000be00a70000510062000c", "the store is down"},
		"a pod whose sandbox came before its record was adopted beside the device's next holder": {
			"010070000000007000000000fe0000ab00dc00233eb2119d00000010b3130000e00000000cd100b6001a7f00e20000", "StartSandbox a5 takes effect, and the agent crashes",
		},
	} {
		scenario, err := hex.DecodeString(c.scenario)
		require.NoError(t, err)
		for _, replaces := range []bool{false, true} {
			r := podruntest.Play(t, onPodrun(podrun.Config[spec]{ControlPlaneReplaces: replaces}), config{ControlPlaneReplaces: replaces}, scenario)
			require.Empty(t, r.Rule, "%s:\n%s", name, r)
			require.Contains(t, r.String(), c.tells, name)
		}
	}
}
