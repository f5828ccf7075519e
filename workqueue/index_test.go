package workqueue

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestIndexAgreesWithAMap(t *testing.T) {
	x, want := newIndex[int](), map[int]*entry[int]{}
	random := rand.New(rand.NewPCG(1, 2))
	for _, insertPercent := range []int{90, 50, 2, 70, 0} {
		for range 20_000 {
			key := random.IntN(1000)
			hash := x.hash(key)
			e := x.find(key, hash)
			if e != want[key] {
				t.Fatalf("key %d: found %v, want %v", key, e, want[key])
			}
			if insert := random.IntN(100) < insertPercent; insert && e == nil {
				want[key] = &entry[int]{key: key, hash: hash}
				x.insert(want[key])
			} else if !insert && e != nil {
				delete(want, key)
				x.remove(e)
				x.shrink()
			}
		}
		require.Len(t, x.all(), len(want))
	}
	require.Len(t, x.hashes, minSlots)
}
