package heap

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOrderMatchesAStableSort(t *testing.T) {
	type entry struct {
		id  int
		key int64
	}
	rng := rand.New(rand.NewPCG(1, 2))
	var h Heap[int]
	var model []entry
	items := make([]Item[int], 3000)
	for range 10000 {
		id := rng.IntN(len(items))
		items[id].Value = id
		model = slices.DeleteFunc(model, func(e entry) bool { return e.id == id })
		if rng.IntN(4) == 0 {
			h.Remove(&items[id])
			continue
		}
		key := rng.Int64N(50)
		h.Set(&items[id], key)
		require.Equal(t, key, h.Key(&items[id]))
		model = append(model, entry{id, key})
	}
	slices.SortStableFunc(model, func(a, b entry) int { return cmp.Compare(a.key, b.key) })
	for _, want := range model {
		it, key := h.Min()
		require.Equal(t, want, entry{it.Value, key})
		h.Remove(it)
	}
	require.Zero(t, h.Len())
}

func TestUpToFindsEveryKeyWithinTheLimit(t *testing.T) {
	var h Heap[int]
	items := make([]Item[int], 200)
	for i, key := range rand.New(rand.NewPCG(1, 2)).Perm(len(items)) {
		items[i].Value = key
		h.Set(&items[i], int64(key))
	}
	require.Empty(t, h.UpTo(-1))
	var want []int
	for limit := range len(items) {
		want = append(want, limit)
		require.Equal(t, want, slices.Sorted(slices.Values(h.UpTo(int64(limit)))))
	}
}
