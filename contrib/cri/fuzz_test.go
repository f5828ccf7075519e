package cri_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/podrig/podrig/contrib/cri"
	"github.com/podrig/podrig/pleg"
)

// FuzzMembership adds and removes sandboxes and containers, labelled in any way,
// and compares the pods with the rule in the package's comment.
func FuzzMembership(f *testing.F) {
	f.Add([]byte{0, 0, 1, 0, 1, 4, 0, 1, 1, 3, 2, 0})
	f.Add([]byte{1, 9, 0, 2, 0, 2, 1, 7, 2, 2, 1, 10})
	f.Fuzz(func(t *testing.T, script []byte) {
		s := &server{streamsLists: len(script)%2 == 1}
		// Pod 0's sandboxes have its label, pod 1's none, and pod 2's another pod's.
		labels := []map[string]string{uid("0"), nil, uid("1")}
		serial := 0
		for step := range slices.Chunk(script[:min(len(script), 40)&^1], 2) {
			id, pod, other := fmt.Sprint("i", serial), step[1]%3, fmt.Sprint("i", step[1]/3%8)
			serial++
			switch step[0] % 3 {
			case 0:
				s.addSandbox(id, pleg.PodID(fmt.Sprint(pod)), 0, labels[pod])
			case 1:
				s.addContainer(id, other, api.ContainerState(step[0]%5), labels[pod])
			case 2:
				s.remove(other)
			}
		}

		want := map[string]string{}
		for _, c := range s.containers {
			if pod := c.GetLabels()[cri.PodUIDLabel]; pod != "" {
				want[c.GetId()] = pod
			}
		}
		for _, sandbox := range s.sandboxes {
			want[sandbox.GetId()] = sandbox.GetMetadata().GetUid()
			for _, c := range s.findContainers(&api.ContainerFilter{PodSandboxId: sandbox.GetId()}) {
				want[c.GetId()] = sandbox.GetMetadata().GetUid()
			}
		}

		rt, got := s.start(t, cri.Config{}), map[string]string{}
		for id := range members(t, rt) {
			status, err := rt.Inspect(t.Context(), id)
			require.NoError(t, err)
			for _, instance := range slices.Concat(status.Summary().Sandboxes, status.Summary().Containers) {
				got[instance.ID] = string(id)
			}
		}
		require.Equal(t, want, got)
	})
}
