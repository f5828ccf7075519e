package operations

import (
	"math/rand/v2"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/opexec"
)

func TestConflictsAgreeWithPeer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		random := rand.New(rand.NewPCG(1, 2))
		part := func() string { return []string{"", "a", "b", "c"}[random.IntN(4)] }
		ours, peer := newPodrig(t), newPeer(t)
		var gates []chan struct{}
		const steps = 20_000
		refused := 0
		for range steps {
			key := opexec.Key{Volume: "v" + part(), Node: part(), Pod: part()}
			require.Equal(t, peer.pending(key), ours.pending(key), key)

			gate := make(chan struct{})
			work := func() { <-gate }
			want, got := peer.starter(work)(key), ours.starter(work)(key)
			if want == nil {
				require.NoError(t, got)
				gates = append(gates, gate)
			} else {
				require.True(t, peer.isBusy(want) && ours.isBusy(got), "peer: %v; podrig: %v", want, got)
				refused++
			}
			if i := random.IntN(30); i < len(gates) {
				close(gates[i])
				gates = append(gates[:i], gates[i+1:]...)
				synctest.Wait()
			}
		}
		for _, gate := range gates {
			close(gate)
		}
		require.InDelta(t, steps/2, refused, steps*0.4, "the input should give both answers often")
	})
}

// The one deliberate difference: the peer runs such an operation with no lock.
func TestEmptyVolumeIsRefused(t *testing.T) {
	key, work := opexec.Key{Node: "n"}, func() {}
	peer := newPeer(t)
	require.NoError(t, peer.starter(work)(key))
	peer.wait()
	require.ErrorContains(t, newPodrig(t).starter(work)(key), "Volume is empty")
}
