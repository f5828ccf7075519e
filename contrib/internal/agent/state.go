//go:build unix

package agent

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/podrig/podrig/contrib/kube/manifests"
)

// What the agent keeps in the state folder, beside the runtime's files.
const (
	storeFolder   = "podrun"
	manifestsFile = "podrun/manifests.json" // each file's last good pod
	accessFile    = "podrun/access.json"    // an Access
)

// stateDir returns the state folder's path. It refuses one whose files would mix with manifests.
func stateDir(cfg Config) (state string, err error) {
	if state = cfg.StateDir; state == "" {
		if state, err = defaultStateDir(cfg.Folders); err != nil {
			return "", fmt.Errorf("--state-dir is required: %w", err)
		}
	}
	state = realPath(state)
	for _, folder := range cfg.Folders {
		inside, _ := filepath.Rel(state, realPath(folder.Path)) // both are absolute
		switch top, _, _ := strings.Cut(inside, "/"); top {
		case ".", "pods", "process", "images", storeFolder:
			return "", fmt.Errorf("the manifests in %s would be among the agent's own files; move them, or choose another --state-dir", folder.Path)
		}
	}
	return state, nil
}

// defaultStateDir returns a folder in the user's state home. Each folder of manifests has a name
// there, and all of them lead to one state folder. Otherwise a flag that is added or dropped, or a
// path that is spelled through a link, would lose the record of the jobs that have run.
func defaultStateDir(folders []manifests.Folder) (string, error) {
	// The first release kept its state in the cache. That stays, since pods run from its path.
	var released []string
	if cache, err := os.UserCacheDir(); err == nil {
		released = stateNames(cache, folders)
	}
	var names []string
	home, noHome := stateHome()
	if noHome == nil {
		names = stateNames(home, folders)
	}

	found := ""
	for _, name := range slices.Concat(names, released) {
		switch _, err := os.Stat(name); {
		case errors.Is(err, fs.ErrNotExist):
			_ = os.Remove(name) // it may be a link whose folder was deleted
		case err != nil:
			return "", err
		case found != "" && found != realPath(name):
			return "", fmt.Errorf("these manifests have been run from both %s and %s", found, realPath(name))
		default:
			found = realPath(name)
		}
	}
	if found == "" {
		if noHome != nil {
			return "", noHome
		}
		found = names[0]
	}
	for _, name := range names {
		// The link may exist, and a full disk is no reason not to start.
		if name != found && os.MkdirAll(filepath.Dir(name), 0o700) == nil {
			_ = os.Symlink(found, name)
		}
	}
	return found, os.MkdirAll(found, 0o700)
}

func stateHome() (string, error) {
	if home := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(home) {
		return home, nil
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, ".local", "state"), err
}

func stateNames(home string, folders []manifests.Folder) (names []string) {
	for _, folder := range folders {
		for _, path := range []string{folder.Path, realPath(folder.Path)} {
			sum := sha256.Sum256([]byte(path))
			names = append(names, filepath.Join(home, "nodeagent", fmt.Sprintf("%x", sum[:8])))
		}
	}
	return names
}

// realPath follows the links of a path that exists.
func realPath(path string) string {
	path, _ = filepath.Abs(path) // fails only with no working directory, and then so does all else
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return path
}

// maxRecordSize is far above what the largest manifest comes to.
const maxRecordSize = 32 << 20

func readJSON[T any](path string) (value T, err error) {
	file, err := os.Open(path)
	if err != nil {
		return value, err
	}
	defer file.Close()
	if err := json.NewDecoder(io.LimitReader(file, maxRecordSize)).Decode(&value); err != nil {
		return value, fmt.Errorf("%s is damaged, or over the limit of %d MiB: %w", path, maxRecordSize>>20, err)
	}
	return value, nil
}

// writeJSON replaces a file in one step. Only its owner can read it.
func writeJSON[T any](path string, value T) error {
	file, err := os.OpenFile(path+".new", os.O_CREATE|os.O_TRUNC|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(file).Encode(value), file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}
