// Package disktest has a file system in memory that can fail at any step and lose
// what was not synced, and the plans by which the stores' tests make it do so.
package disktest

import (
	"bytes"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/podrig/podrig/startupmonitor/internal/disk"
)

// node is a file, link or folder, both as it is and as it was last synced.
type node struct {
	data, syncedData       []byte
	mode, syncedMode       fs.FileMode
	entries, syncedEntries map[string]*node
	link                   string
}

func newDir() *node {
	const mode = fs.ModeDir | 0o755
	return &node{mode: mode, syncedMode: mode, entries: map[string]*node{}, syncedEntries: map[string]*node{}}
}

func (n *node) syncedCopy() *node {
	c := &node{data: n.data, syncedData: n.data, mode: n.mode, syncedMode: n.mode, link: n.link, entries: maps.Clone(n.entries)}
	for name, child := range n.entries {
		c.entries[name] = child.syncedCopy()
	}
	c.syncedEntries = maps.Clone(c.entries)
	return c
}

func (n *node) powerCut(name string, keep func(dir string) bool) {
	n.data = n.syncedData
	n.mode = n.syncedMode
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

// A node is its own fs.FileInfo, of which the stores read only the mode.
func (n *node) Mode() fs.FileMode  { return n.mode }
func (n *node) IsDir() bool        { return n.mode.IsDir() }
func (n *node) Size() int64        { return int64(len(n.data)) }
func (n *node) Name() string       { return "" }
func (n *node) ModTime() time.Time { return time.Time{} }
func (n *node) Sys() any           { return nil }

// FS is a disk.FS whose paths are absolute, with slashes.
type FS struct {
	// Fault, if set, is asked before each step, and told whether the step needs space.
	Fault   func(needsSpace bool) error
	root    *node
	changes int // counts the steps that a reader could notice
}

// New returns an empty file system.
func New() *FS { return &FS{root: newDir()} }

// SyncedCopy returns a copy with no Fault, in which everything has reached the disk.
func (m *FS) SyncedCopy() *FS { return &FS{root: m.root.syncedCopy()} }

// WithoutFaults returns a view of the same files, for a test's own reads.
func (m *FS) WithoutFaults() *FS { return &FS{root: m.root} }

// PowerCut drops unsynced file data. A folder's unsynced entries go too, unless
// keep says, by the folder's base name, that they happened to reach the disk.
func (m *FS) PowerCut(keep func(dir string) bool) { m.root.powerCut("", keep) }

// find follows every link on the way, and one at the end of the path if asked to.
func (m *FS) find(p string, follow bool) *node {
	n := m.root
	names := strings.FieldsFunc(p, func(r rune) bool { return r == '/' })
	for i, name := range names {
		n = n.entries[name]
		if n == nil {
			return nil
		}
		if n.link == "" || i == len(names)-1 && !follow {
			continue
		}
		target := n.link
		if !path.IsAbs(target) {
			target = path.Join("/", path.Join(names[:i]...), target)
		}
		return m.find(path.Join(target, path.Join(names[i+1:]...)), follow)
	}
	return n
}

func (m *FS) step(p string, follow, needsSpace bool) (*node, error) {
	if m.Fault != nil {
		if err := m.Fault(needsSpace); err != nil {
			return nil, err
		}
	}
	if n := m.find(p, follow); n != nil {
		return n, nil
	}
	return nil, fs.ErrNotExist
}

func (m *FS) add(p string, n *node) error {
	if m.find(p, false) != nil {
		return fs.ErrExist
	}
	dir, err := m.step(path.Dir(p), true, true)
	if err == nil {
		dir.entries[path.Base(p)] = n
		m.changes++
	}
	return err
}

// Mkdir implements disk.FS.
func (m *FS) Mkdir(p string) error { return m.add(p, newDir()) }

// Symlink implements disk.FS.
func (m *FS) Symlink(target, p string) error {
	return m.add(p, &node{link: target, mode: fs.ModeSymlink, syncedMode: fs.ModeSymlink})
}

// Create is three steps, so that a fault can leave an empty file or half of one.
func (m *FS) Create(p string, data []byte, perm fs.FileMode) error {
	if m.find(p, false) == nil {
		if err := m.add(p, &node{mode: perm, syncedMode: perm}); err != nil {
			return err
		}
	}
	m.find(p, true).data = nil
	m.changes++
	for _, size := range []int{len(data) / 2, len(data)} {
		n, err := m.step(p, true, true)
		if err != nil {
			return err
		}
		n.data = slices.Clone(data[:size])
		m.changes++
	}
	return nil
}

// CreateFrom implements disk.FS.
func (m *FS) CreateFrom(p string, content io.Reader) error {
	data, err := io.ReadAll(content)
	if err != nil {
		return err
	}
	return m.Create(p, data, 0o600)
}

// ReadFile implements disk.FS.
func (m *FS) ReadFile(p string) ([]byte, error) {
	n, err := m.step(p, true, false)
	if err != nil {
		return nil, err
	}
	return n.data, nil
}

// Open implements disk.FS.
func (m *FS) Open(p string) (io.ReadCloser, error) {
	data, err := m.ReadFile(p)
	return io.NopCloser(bytes.NewReader(data)), err
}

// Stat implements disk.FS.
func (m *FS) Stat(p string) (fs.FileInfo, error) { return m.step(p, true, false) }

// Lstat implements disk.FS.
func (m *FS) Lstat(p string) (fs.FileInfo, error) { return m.step(p, false, false) }

// ReadAccess implements disk.FS, with no owners.
func (m *FS) ReadAccess(p string) (disk.Access, error) {
	n, err := m.step(p, true, false)
	if err != nil {
		return disk.Access{}, err
	}
	return disk.Access{Mode: n.mode}, nil
}

// SetAccess implements disk.FS, with no owners.
func (m *FS) SetAccess(p string, access disk.Access) error {
	n, err := m.step(p, true, false)
	if err == nil {
		n.mode = n.mode.Type() | access.Mode
		m.changes++
	}
	return err
}

// ReadDir implements disk.FS.
func (m *FS) ReadDir(p string) ([]string, error) {
	n, err := m.step(p, true, false)
	if err != nil {
		return nil, err
	}
	return slices.Sorted(maps.Keys(n.entries)), nil
}

// Readlink implements disk.FS.
func (m *FS) Readlink(p string) (string, error) {
	n, err := m.step(p, false, false)
	if err != nil {
		return "", err
	}
	if n.link == "" {
		return "", syscall.EINVAL
	}
	return n.link, nil
}

// Rename needs space only for a name that is new.
func (m *FS) Rename(from, to string) error {
	n, err := m.step(from, false, m.find(to, false) == nil)
	if err != nil {
		return err
	}
	if old := m.find(to, false); old != nil && old.IsDir() {
		return fs.ErrExist
	}
	delete(m.find(path.Dir(from), true).entries, path.Base(from))
	m.find(path.Dir(to), true).entries[path.Base(to)] = n
	m.changes++
	return nil
}

// RemoveAll implements disk.FS.
func (m *FS) RemoveAll(p string) error {
	dir, err := m.step(path.Dir(p), true, false)
	if err == nil {
		delete(dir.entries, path.Base(p))
		m.changes++
	}
	return err
}

// Sync implements disk.FS.
func (m *FS) Sync(p string) error {
	n, err := m.step(p, true, false)
	if err == nil {
		n.syncedData = n.data
		n.syncedMode = n.mode
		n.syncedEntries = maps.Clone(n.entries)
	}
	return err
}
