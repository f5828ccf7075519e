package capacity

import (
	"math"

	"github.com/podrig/podrig/eviction"
)

// searchTree finds the candidate that comes closest to meeting a shortfall, without
// the look at every candidate for every victim that would hold the Ledger's lock
// for seconds on a large node.
//
// It is a binary tree with the candidates as its leaves, in order. Each node has
// the largest request for each resource among the candidates below it. None of
// them can come closer than those requests would, so most branches are skipped.
type searchTree struct {
	first       int     // the index of the first candidate below
	largest     []int64 // by resource, as in needs; zeros once all below are taken
	left, right *searchTree
}

// newSearchTree holds candidates[from:to], which must not be empty.
func newSearchTree(candidates []candidate, from, to int, resources []eviction.Resource) *searchTree {
	t := &searchTree{first: from, largest: make([]int64, len(resources))}
	if to-from == 1 {
		for i, r := range resources {
			t.largest[i] = candidates[from].request(r)
		}
		return t
	}
	middle := (from + to) / 2
	t.left = newSearchTree(candidates, from, middle, resources)
	t.right = newSearchTree(candidates, middle, to, resources)
	t.update()
	return t
}

func (t *searchTree) isLeaf() bool { return t.left == nil }

func (t *searchTree) update() {
	for i := range t.largest {
		t.largest[i] = max(t.left.largest[i], t.right.largest[i])
	}
}

// takeClosest removes the closest candidate, or the first of several, and returns
// its index. Some candidate has to be of help.
func (t *searchTree) takeClosest(rest needs) int {
	best := t.closest(rest, match{distance: math.Inf(1)})
	t.remove(best.index)
	return best.index
}

type match struct {
	distance float64
	index    int
}

func (m match) beats(other match) bool {
	return m.distance < other.distance || m.distance == other.distance && m.index < other.index
}

// bound is a match that no candidate below t beats. For a leaf it is exact.
func (t *searchTree) bound(rest needs) match { return match{rest.distance(t.largest), t.first} }

// closest returns the best of best and the candidates below t.
func (t *searchTree) closest(rest needs, best match) match {
	bound := t.bound(rest)
	switch {
	case !bound.beats(best):
		return best
	case t.isLeaf():
		return bound
	case t.right.bound(rest).beats(t.left.bound(rest)):
		return t.left.closest(rest, t.right.closest(rest, best))
	}
	return t.right.closest(rest, t.left.closest(rest, best))
}

func (t *searchTree) remove(index int) {
	switch {
	case t.isLeaf():
		clear(t.largest)
		return
	case index < t.right.first:
		t.left.remove(index)
	default:
		t.right.remove(index)
	}
	t.update()
}
