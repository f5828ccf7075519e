//go:build unix

package agent

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/podrig/podrig/internal/remove"
	"github.com/podrig/podrig/pleg"
)

// StateDir holds a folder for each pod: its records, its logs and its emptyDir
// volumes. One agent has it at a time.
type StateDir struct {
	path string
	lock *os.File
}

// OpenStateDir creates and locks the folder.
func OpenStateDir(path string) (*StateDir, error) {
	if err := os.MkdirAll(filepath.Join(path, "pods"), 0o700); err != nil {
		return nil, err
	}
	path, err := filepath.Abs(path)
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	if err != nil {
		return nil, err
	}
	lock, err := os.OpenFile(filepath.Join(path, "lock"), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		lock.Close()
		return nil, fmt.Errorf("state folder %s is in use by another agent: %w", path, err)
	}
	return &StateDir{path, lock}, nil
}

// Path is absolute and free of links, so it can tell one agent from another.
func (d *StateDir) Path() string { return d.path }

// Close unlocks the folder.
func (d *StateDir) Close() error { return d.lock.Close() }

func (d *StateDir) pod(id pleg.PodID) string {
	// The ID of a pod that was found in the runtime could be any text.
	return filepath.Join(d.path, "pods", "pod-"+url.PathEscape(string(id)))
}

func (d *StateDir) logs(id pleg.PodID) string { return filepath.Join(d.pod(id), "logs") }

func (d *StateDir) volumes(id pleg.PodID) string { return filepath.Join(d.pod(id), "volumes") }

func logFile(container string, attempt int) string {
	return filepath.Join(container, fmt.Sprintf("%d.log", attempt))
}

// removeLogs removes an instance's log, and the parts that rotation has split off.
func (d *StateDir) removeLogs(id pleg.PodID, c pleg.ContainerStatus) error {
	logs := d.logs(id)
	names, err := fs.Glob(os.DirFS(logs), logFile(c.Name, c.Attempt)+"*")
	for _, name := range names {
		err = errors.Join(err, remove.All(filepath.Join(logs, name)))
	}
	return err
}

// pods lists the pods that have a folder.
func (d *StateDir) pods() (ids []pleg.PodID, err error) {
	entries, err := os.ReadDir(filepath.Join(d.path, "pods"))
	for _, entry := range entries {
		id, _ := url.PathUnescape(strings.TrimPrefix(entry.Name(), "pod-"))
		if filepath.Base(d.pod(pleg.PodID(id))) == entry.Name() { // anything else is not the agent's
			ids = append(ids, pleg.PodID(id))
		}
	}
	return ids, err
}

// Fingerprint is a short name for a path that is safe in a label or a file name.
func Fingerprint(path string) string {
	sum := sha256.Sum256([]byte(path))
	return hex.EncodeToString(sum[:8])
}
