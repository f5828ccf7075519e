package table_test

import (
	"maps"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/internal/table"
)

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestMemoryComesBackAfterABurst(t *testing.T) {
	var m table.Map[int, int]
	before := liveHeap()
	for i := range 200_000 {
		m.Set(i, i)
	}
	for key := range m.All() {
		if key != 7 {
			m.Delete(key)
		}
	}
	require.Less(t, liveHeap()-before, int64(200<<10))
	require.Equal(t, map[int]int{7: 7}, maps.Collect(m.All()))
}

func TestAllSkipsKeysDeletedAcrossARebuild(t *testing.T) {
	var m table.Map[int, int]
	for i := range 1000 {
		m.Set(i, i)
	}
	visits := 0
	for range m.All() {
		visits++
		for i := range 1000 {
			m.Delete(i)
		}
	}
	require.Equal(t, 1, visits)
}
