//go:build unix

package agent

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"syscall"

	"github.com/podrig/podrig/contrib/internal/manifest"
	"github.com/podrig/podrig/pleg"
)

// StateDir holds a folder for each pod: its manifest as it was admitted, its
// logs and its emptyDir volumes. One agent has it at a time.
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

const recordFile = "pod.json"

// save comes before anything is started, for the next agent to find.
func (d *StateDir) save(pod manifest.Pod) error {
	data, err := json.Marshal(pod)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(d.logs(pod.ID()), 0o700); err != nil {
		return err
	}
	path := filepath.Join(d.pod(pod.ID()), recordFile)
	if err := os.WriteFile(path+".new", data, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// saved returns the pods of the last agent, and what could not be read of them.
func (d *StateDir) saved() (pods []manifest.Pod, err error) {
	entries, err := os.ReadDir(filepath.Join(d.path, "pods"))
	for _, entry := range entries {
		path := filepath.Join(d.path, "pods", entry.Name(), recordFile)
		var pod manifest.Pod
		data, readErr := os.ReadFile(path)
		if readErr == nil {
			readErr = json.Unmarshal(data, &pod)
		}
		if readErr == nil && pod.Pod == nil {
			readErr = errors.New("it holds no pod")
		}
		if readErr != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", path, readErr))
			continue
		}
		pods = append(pods, pod)
	}
	return pods, err
}

// Fingerprint is a short name for a path that is safe in a label or a file name.
func Fingerprint(path string) string {
	sum := sha256.Sum256([]byte(path))
	return hex.EncodeToString(sum[:8])
}
