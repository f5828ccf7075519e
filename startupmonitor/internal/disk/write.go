package disk

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"

	"github.com/podrig/podrig/internal/atomicfile"
)

// randomEnd ends the name of what is half written or half deleted. No person types one.
var randomEnd = regexp.MustCompile(`[.](tmp|pruned)-[A-Z2-7]{26,}$`)

// WriteFile replaces a file, wholly or not at all. Only its owner may read it.
func WriteFile(files FS, path string, data []byte) error {
	if len(data) > MaxFileSize {
		return fmt.Errorf("%s would be too large: the limit is %d MiB", path, MaxFileSize>>20)
	}
	RemoveLeftovers(files, filepath.Dir(path), "."+filepath.Base(path)+".tmp-")
	return atomicfile.WriteIn(files, path, data, 0o600)
}

// RemoveLeftovers removes what a crash left in dir under a temporary name that starts
// with prefix. Leftovers are harmless, so a failure is no error.
func RemoveLeftovers(files FS, dir, prefix string) {
	names, _ := files.ReadDir(dir)
	for _, name := range names {
		if strings.HasPrefix(name, prefix) && randomEnd.MatchString(name) {
			_ = files.RemoveAll(filepath.Join(dir, name))
		}
	}
}

// MkdirAll syncs even folders that exist: a run that was cut off may have made them.
func MkdirAll(files FS, dir string) error {
	parent := filepath.Dir(dir)
	if parent == dir {
		return nil
	}
	if err := MkdirAll(files, parent); err != nil {
		return err
	}
	err := files.Mkdir(dir)
	existed := errors.Is(err, fs.ErrExist)
	if err != nil && !existed {
		return err
	}
	err = files.Sync(parent)
	if existed && (errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EINVAL) || errors.Is(err, syscall.EROFS) || errors.Is(err, errors.ErrUnsupported)) {
		return nil // unreadable or read-only, so not of our making
	}
	return err
}

// Digest is the first 16 bytes of the SHA-256 of data, in hex.
func Digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:16])
}
