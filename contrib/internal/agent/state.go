//go:build unix

package agent

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
)

// What the agent keeps in the state folder, beside the runtime's files.
const (
	storeFolder   = "podrun"
	manifestsFile = "podrun/manifests.json" // each file's last good pod
	accessFile    = "podrun/access.json"    // an Access
)

// stateDir returns the state folder's path. It refuses one whose files would mix with manifests.
func stateDir(cfg Config) (string, error) {
	state := cfg.StateDir
	if state == "" {
		cache, err := os.UserCacheDir()
		if err != nil {
			return "", fmt.Errorf("--state-dir is required: %w", err)
		}
		sum := sha256.Sum256([]byte(cfg.Folders[0].Path))
		state = filepath.Join(cache, "nodeagent", fmt.Sprintf("%x", sum[:8]))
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
