//go:build unix

package agent

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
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

// defaultStateDir returns a folder in the user's cache. Each folder of manifests has a name there,
// and all of them lead to one state folder. Otherwise a flag that is added or dropped, or a path
// that is spelled through a link, would lose the record of the jobs that have run.
func defaultStateDir(folders []manifests.Folder) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	var names []string
	for _, folder := range folders {
		for _, path := range []string{folder.Path, realPath(folder.Path)} {
			sum := sha256.Sum256([]byte(path))
			names = append(names, filepath.Join(cache, "nodeagent", fmt.Sprintf("%x", sum[:8])))
		}
	}
	found := ""
	for _, name := range names {
		if _, err := os.Stat(name); errors.Is(err, fs.ErrNotExist) {
			_ = os.Remove(name) // it may be a link whose folder was deleted
		} else {
			found = cmp.Or(found, realPath(name))
		}
	}
	state := cmp.Or(found, names[0])
	if err := os.MkdirAll(state, 0o700); err != nil {
		return "", err
	}
	for _, name := range names {
		_ = os.Symlink(state, name) // it may exist, and a full disk is no reason not to start
	}
	return state, nil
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
