package podcache

import (
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestIndexGrowsAndShrinksUnderAReader(t *testing.T) {
	const burst = 2000
	var x index[int, int]
	x.init()
	kept := &entry[int, int]{key: -1}
	x.put(kept)
	var reader sync.WaitGroup
	var done atomic.Bool
	defer reader.Wait()
	defer done.Store(true)
	reader.Go(func() {
		for !done.Load() {
			if e, _ := x.find(kept.key); e != kept {
				t.Error("a rebuild hid an entry")
				return
			}
		}
	})
	for range 2 {
		for key := range burst {
			x.put(&entry[int, int]{key: key})
		}
		for key := range burst {
			e, _ := x.find(key)
			require.Equal(t, key, e.key)
			require.Same(t, e, x.order[e.place])
			x.remove(key)
			e, _ = x.find(key)
			require.Nil(t, e)
		}
		assert.LessOrEqual(t, len(*x.slots.Load()), 2*minSlots)
		assert.LessOrEqual(t, cap(x.order), 2*minSlots)
	}
}
