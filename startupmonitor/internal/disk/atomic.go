package disk

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// WriteFile replaces a file, wholly or not at all.
func WriteFile(files FS, path string, data []byte) error {
	return Replace(files, path, func(temp string) error {
		if err := files.Create(temp, data); err != nil {
			return err
		}
		return files.Sync(temp)
	})
}

// WriteLink replaces a symbolic link, wholly or not at all.
func WriteLink(files FS, target, path string) error {
	return Replace(files, path, func(temp string) error { return files.Symlink(target, temp) })
}

// Replace renames what create made onto path. The temporary name is random, so
// that two processes with no lock between them never write the same file.
func Replace(files FS, path string, create func(temp string) error) error {
	dir := filepath.Dir(path)
	prefix := "." + filepath.Base(path) + ".tmp-"
	RemoveLeftovers(files, dir, prefix)
	temp := filepath.Join(dir, prefix+rand.Text())
	err := create(temp)
	if err == nil {
		err = files.Rename(temp, path)
	}
	if err != nil {
		_ = files.RemoveAll(temp) // or else the next write will
		return err
	}
	return files.Sync(dir)
}

// RemoveLeftovers removes the entries of dir whose names start with prefix, apart
// from those in keep. Leftovers are harmless, so a failure is no error.
func RemoveLeftovers(files FS, dir, prefix string, keep ...string) {
	names, _ := files.ReadDir(dir)
	for _, name := range names {
		if strings.HasPrefix(name, prefix) && !slices.Contains(keep, name) {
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
