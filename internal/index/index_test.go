package index

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestIndexAgreesWithAMap(t *testing.T) {
	x, want := New[int, int](), map[int]*Item[int, int]{}
	random := rand.New(rand.NewPCG(1, 2))
	for _, insertPercent := range []int{90, 50, 2, 70, 0} {
		for range 20_000 {
			key := 1 + random.IntN(1000) // and its value is the same
			it := want[key]
			if got := x.Get(key, nil); (got == key) != (it != nil) {
				t.Fatalf("key %d: found %v, want %v", key, got, it)
			}
			if random.IntN(100) < insertPercent {
				x.Get(key, func() *Item[int, int] {
					want[key] = &Item[int, int]{Value: key}
					return want[key]
				})
			} else if it != nil {
				delete(want, it.Key())
				x.Remove(it)
				x.Shrink()
			}
		}
		require.Equal(t, len(want), x.Len())
		require.Equal(t, slices.Sorted(maps.Keys(want)), slices.Sorted(x.All()))
	}
	require.Len(t, x.hashes, minSlots)
}

func TestTheLoopOfAllMayRemove(t *testing.T) {
	x, items := New[int, int](), make([]Item[int, int], 1000)
	for key := range items {
		items[key].Value = key
		x.Get(key, func() *Item[int, int] { return &items[key] })
	}
	for key := range x.All() {
		x.Remove(&items[key])
	}
	require.Zero(t, x.Len())
}

// A key's trip through a queue: it is found missing, added, found and removed.
func BenchmarkTrip(b *testing.B) {
	keys := make([]string, 1024)
	for i := range keys {
		keys[i] = "default/pod-" + strconv.Itoa(100_000+i)
	}
	it := &Item[string, bool]{Value: true}
	b.Run("impl=map", func(b *testing.B) {
		m := map[string]*Item[string, bool]{}
		for i := 0; b.Loop(); i++ {
			key := keys[i%1024]
			if m[key] == nil {
				m[key] = it
			}
			if m[key] != nil {
				delete(m, key)
			}
		}
	})
	b.Run("impl=index", func(b *testing.B) {
		x := New[string, bool]()
		for i := 0; b.Loop(); i++ {
			key := keys[i%1024]
			x.Get(key, func() *Item[string, bool] { return it })
			if x.Get(key, nil) {
				x.Remove(it)
			}
		}
	})
}

func TestPoolReturnsDistinctZeroedRecords(t *testing.T) {
	var pool Pool[int]
	for range 2 {
		records := map[*int]bool{}
		for range 3 {
			record := pool.Get()
			require.Zero(t, *record)
			*record = 7
			records[record] = true
		}
		require.Len(t, records, 3)
		for record := range records {
			pool.Put(record)
		}
	}
}
