//go:build unix

// Package poddir keeps the folders of pods, under an agent's state folder:
//
//	lock
//	runtime                                  how the pods run, if they outlive the agent
//	pods/pod-UID/.podrig                     marks the folder as the agent's
//	pods/pod-UID/logs/CONTAINER/ATTEMPT.log  with its rotated parts, and its termination message
//	pods/pod-UID/files/hosts                 the pod's /etc/hosts
//	pods/pod-UID/volumes/NAME
//	pods/pod-UID/subpaths/CONTAINER/INDEX    mounts of parts of volumes
//
// The layout is users' data: pods keep running from it across upgrades.
package poddir

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/podrig/podrig/internal/atomicfile"
	"github.com/podrig/podrig/internal/bounded"
	"github.com/podrig/podrig/internal/flock"
	"github.com/podrig/podrig/internal/remove"
	"github.com/podrig/podrig/pleg"
)

// A pod's folder holds one of these. The first release wrote only the second.
const marker, oldMarker = ".podrig", "pod.json"

// State is a state folder. One agent has it at a time.
type State struct {
	path string
	lock *flock.Lock

	mu        sync.Mutex
	leftovers map[pleg.PodID]bool // the pods of which an earlier agent left something, until they are removed
}

// Open creates and locks a state folder.
func Open(path string) (*State, error) {
	if path == "" {
		return nil, errors.New("the state folder's path is empty")
	}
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
	lock, err := flock.Try(filepath.Join(path, "lock"))
	if errors.Is(err, flock.ErrHeld) {
		return nil, fmt.Errorf("state folder %s is in use by another agent", path)
	}
	if err != nil {
		return nil, err
	}
	s := &State{path: path, lock: lock, leftovers: map[pleg.PodID]bool{}}
	ids, err := s.Pods()
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	s.AddLeftovers(ids)
	return s, nil
}

// Claim records how the folder's pods run, if they outlive the agent. It refuses a folder whose
// pods run in another way, since this agent would not see them, and would start each again.
func (s *State) Claim(how string, podsOutliveAgent bool) error {
	path := filepath.Join(s.path, "runtime")
	earlier, _ := bounded.ReadFile(path, 8<<10) // there is none at first
	if len(earlier) > 0 && string(earlier) != how {
		if pods, _ := s.Pods(); len(pods) > 0 {
			return fmt.Errorf("the pods of the state folder %s were run %s, and would now run a second time %s; "+
				"if they have all stopped, remove %s", s.path, earlier, how, path)
		}
	}
	// A full disk is no reason not to start.
	switch {
	case podsOutliveAgent && string(earlier) != how:
		_ = atomicfile.Write(path, []byte(how), 0o600)
	case !podsOutliveAgent && len(earlier) > 0:
		_ = os.Remove(path)
	}
	return nil
}

// Path is absolute and free of links, so it can tell one agent from another.
func (s *State) Path() string { return s.path }

// Close unlocks the folder.
func (s *State) Close() error { return s.lock.Close() }

// Fingerprint is a short name for a path that is safe in a label or a file name.
func Fingerprint(path string) string {
	sum := sha256.Sum256([]byte(path))
	return hex.EncodeToString(sum[:8])
}

// Pod returns a pod's folder, which need not exist.
func (s *State) Pod(id pleg.PodID) Pod { return At(s.path, id) }

// Pods lists the pods that have a folder.
func (s *State) Pods() (ids []pleg.PodID, err error) {
	entries, err := os.ReadDir(filepath.Join(s.path, "pods"))
	for _, entry := range entries {
		name, _ := url.PathUnescape(strings.TrimPrefix(entry.Name(), "pod-"))
		if id := pleg.PodID(name); filepath.Base(s.Pod(id).Path()) == entry.Name() && s.Pod(id).marked() {
			ids = append(ids, id)
		}
	}
	return ids, err
}

// AddLeftovers notes pods that left something other than a folder.
func (s *State) AddLeftovers(ids []pleg.PodID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, id := range ids {
		s.leftovers[id] = true
	}
}

// WithLeftovers adds to a runtime's list the pods of which only leftovers remain. podrun then
// removes those that are not wanted.
func (s *State) WithLeftovers(pods []pleg.Pod) []pleg.Pod {
	s.mu.Lock()
	unlisted := maps.Clone(s.leftovers)
	s.mu.Unlock()
	for _, pod := range pods {
		delete(unlisted, pod.ID)
	}
	for id := range unlisted {
		pods = append(pods, pleg.Pod{ID: id})
	}
	return pods
}

// RemovePod removes a pod's folder, as the last thing of it.
func (s *State) RemovePod(id pleg.PodID) error {
	if err := s.Pod(id).Remove(); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.leftovers, id)
	return nil
}

// Pod is the folder of one pod.
type Pod struct{ dir string }

// At returns a pod's folder for a reader that does not hold the state folder.
func At(state string, id pleg.PodID) Pod {
	// The ID of a pod that was found in the runtime could be any text.
	return Pod{filepath.Join(state, "pods", "pod-"+url.PathEscape(string(id)))}
}

// Path returns the folder's path, or that of something in it.
func (p Pod) Path(elements ...string) string { return filepath.Join(p.dir, filepath.Join(elements...)) }

// Logs is the folder that has a folder of logs for each container.
func (p Pod) Logs() string { return p.Path("logs") }

// LogFile is the path of an instance's log, relative to [Pod.Logs].
func LogFile(container string, attempt int) string {
	return filepath.Join(container, strconv.Itoa(attempt)+".log")
}

// Create makes the folder, unless it exists. It refuses one that holds somebody else's files.
func (p Pod) Create() error {
	if !p.marked() {
		if err := os.MkdirAll(p.dir, 0o700); err != nil {
			return err
		}
		if entries, _ := os.ReadDir(p.dir); len(entries) > 0 && !p.marked() {
			return fmt.Errorf("%s holds files that the agent did not make", p.dir)
		}
		if err := os.WriteFile(p.Path(marker), nil, 0o600); err != nil {
			return err
		}
	}
	return os.MkdirAll(p.Logs(), 0o700)
}

func (p Pod) marked() bool {
	return exists(p.Path(marker)) || exists(p.Path(oldMarker)) && exists(p.Logs())
}

// RemoveInstance removes an instance's log, and all that is named after it.
func (p Pod) RemoveInstance(container string, attempt int) error {
	if !filepath.IsLocal(container) {
		return nil
	}
	entries, err := readDir(filepath.Join(p.Logs(), container))
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), strconv.Itoa(attempt)+".") {
			err = errors.Join(err, remove.All(filepath.Join(p.Logs(), container, entry.Name())))
		}
	}
	return err
}

// Remove removes the folder, if the agent made it. It enters no mount that others made in it.
func (p Pod) Remove() error {
	if !p.marked() {
		_ = syscall.Rmdir(p.dir) // empty, if Create was cut short
		return nil
	}
	// The marker is renewed first and removed last, so that a later try still knows the folder.
	// A full disk must not stop the removal.
	_ = os.WriteFile(p.Path(marker), nil, 0o600)
	errs := []error{p.RemoveVolumes()}
	entries, err := readDir(p.dir)
	for _, entry := range entries {
		if entry.Name() != marker {
			errs = append(errs, remove.All(p.Path(entry.Name())))
		}
	}
	if err := errors.Join(append(errs, err)...); err != nil {
		return err
	}
	return remove.All(p.dir)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// readDir takes a folder that is missing for an empty one.
func readDir(path string) ([]fs.DirEntry, error) {
	entries, err := os.ReadDir(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return entries, err
}
