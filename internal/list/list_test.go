package list_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/internal/list"
)

func TestListAgreesWithASlice(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var elements [8]list.Element[int]
	var l list.List[int]
	var want []int
	for range 2000 {
		i := random.IntN(len(elements))
		want = slices.DeleteFunc(want, func(v int) bool { return v == i })
		if random.IntN(2) == 0 {
			l.PushBack(&elements[i], i)
			want = append(want, i)
		} else {
			elements[i].Remove()
		}
		require.True(t, slices.Equal(want, slices.Collect(l.All())))
		require.Equal(t, len(want), l.Len())
		require.Equal(t, slices.Contains(want, i), elements[i].Queued())
	}
}

func TestALoopMayRemoveItsElement(t *testing.T) {
	var elements [3]list.Element[int]
	var l list.List[int]
	for i := range elements {
		l.PushBack(&elements[i], i)
	}
	for i := range l.All() {
		elements[i].Remove()
	}
	require.Nil(t, l.Front())
}
