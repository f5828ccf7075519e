//go:build unix

package staticpod_test

import (
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"syscall"
)

// node is a file, link or folder, both as it is and as it was last synced.
type node struct {
	data, syncedData       []byte
	entries, syncedEntries map[string]*node
	link                   string
}

func newDir() *node { return &node{entries: map[string]*node{}, syncedEntries: map[string]*node{}} }

func (n *node) syncedCopy() *node {
	c := &node{data: n.data, syncedData: n.data, link: n.link, entries: maps.Clone(n.entries)}
	for name, child := range n.entries {
		c.entries[name] = child.syncedCopy()
	}
	c.syncedEntries = maps.Clone(c.entries)
	return c
}

// memFS is a file system that can lose what was not synced. Its fault is asked
// before each step, and told whether the step needs space.
type memFS struct {
	root  *node
	fault func(needsSpace bool) error
}

// powerCut drops unsynced file data. A folder's unsynced entries go too, unless
// keep says that they happened to reach the disk.
func (n *node) powerCut(name string, keep func(dir string) bool) {
	n.data = n.syncedData
	if n.entries == nil {
		return
	}
	if keep(name) {
		n.syncedEntries = maps.Clone(n.entries)
	}
	n.entries = maps.Clone(n.syncedEntries)
	for name, child := range n.entries {
		child.powerCut(name, keep)
	}
}

func (m *memFS) find(p string) *node {
	n := m.root
	for name := range strings.FieldsFuncSeq(p, func(r rune) bool { return r == '/' }) {
		if n = n.entries[name]; n == nil {
			return nil
		}
	}
	return n
}

func (m *memFS) open(p string, needsSpace bool) (*node, error) {
	if m.fault != nil {
		if err := m.fault(needsSpace); err != nil {
			return nil, err
		}
	}
	if n := m.find(p); n != nil {
		return n, nil
	}
	return nil, fs.ErrNotExist
}

func (m *memFS) add(p string, n *node) error {
	if m.find(p) != nil {
		return fs.ErrExist
	}
	dir, err := m.open(path.Dir(p), true)
	if err == nil {
		dir.entries[path.Base(p)] = n
	}
	return err
}

func (m *memFS) Mkdir(p string) error           { return m.add(p, newDir()) }
func (m *memFS) Symlink(target, p string) error { return m.add(p, &node{link: target}) }

// Create is three steps, so that a fault can leave an empty file or half of one.
func (m *memFS) Create(p string, data []byte) error {
	if m.find(p) == nil {
		if err := m.add(p, new(node)); err != nil {
			return err
		}
	}
	m.find(p).data = nil
	for _, size := range []int{len(data) / 2, len(data)} {
		n, err := m.open(p, true)
		if err != nil {
			return err
		}
		n.data = slices.Clone(data[:size])
	}
	return nil
}

func (m *memFS) ReadFile(p string) ([]byte, error) {
	n, err := m.open(p, false)
	if err != nil {
		return nil, err
	}
	return n.data, nil
}

func (m *memFS) ReadDir(p string) ([]string, error) {
	n, err := m.open(p, false)
	if err != nil {
		return nil, err
	}
	return slices.Sorted(maps.Keys(n.entries)), nil
}

func (m *memFS) Readlink(p string) (string, error) {
	n, err := m.open(p, false)
	if err != nil {
		return "", err
	}
	if n.link == "" {
		return "", syscall.EINVAL
	}
	return n.link, nil
}

func (m *memFS) Rename(from, to string) error {
	n, err := m.open(from, true)
	if err == nil {
		delete(m.find(path.Dir(from)).entries, path.Base(from))
		m.find(path.Dir(to)).entries[path.Base(to)] = n
	}
	return err
}

func (m *memFS) RemoveAll(p string) error {
	dir, err := m.open(path.Dir(p), false)
	if err == nil {
		delete(dir.entries, path.Base(p))
	}
	return err
}

func (m *memFS) Sync(p string) error {
	n, err := m.open(p, false)
	if err == nil {
		n.syncedData, n.syncedEntries = n.data, maps.Clone(n.entries)
	}
	return err
}
