// Package remove deletes folders that something may be mounted in.
package remove

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// All is [os.RemoveAll], except that it never enters a mount, not even one at
// path itself. It removes all else that it can, and returns the first error,
// which for a mount point wraps [syscall.EBUSY].
//
// Device numbers do not show a bind mount of the same filesystem, so All asks
// the kernel instead: removing a mount point fails with "busy", and All enters
// only a folder whose removal failed with "not empty".
func All(path string) error {
	if err := os.Remove(path); !isNotEmpty(err) {
		return unlessGone(err)
	}
	path = filepath.Clean(path)
	parent, err := os.OpenRoot(filepath.Dir(path))
	if err != nil {
		return unlessGone(err)
	}
	defer parent.Close()
	return removeFolder(parent, filepath.Base(path))
}

// removeFolder removes a folder that was found not to be empty.
func removeFolder(parent *os.Root, name string) error {
	folder, err := parent.OpenRoot(name)
	if err != nil {
		return failure(parent, err)
	}
	defer folder.Close()
	// A mount or a link may have taken the folder's place before it was opened.
	if err := parent.Remove(name); !isNotEmpty(err) {
		return failure(parent, err)
	}
	if err := removeEntries(folder); err != nil {
		return err
	}
	return failure(parent, parent.Remove(name))
}

func removeEntries(folder *os.Root) error {
	dir, err := folder.Open(".")
	if err != nil {
		return failure(folder, err)
	}
	names, err := dir.Readdirnames(0)
	dir.Close()
	first := failure(folder, err)
	for _, name := range names {
		if err := folder.Remove(name); isNotEmpty(err) {
			first = cmp.Or(first, removeFolder(folder, name))
		} else {
			first = cmp.Or(first, failure(folder, err))
		}
	}
	return first
}

// isNotEmpty covers both of the errors that POSIX allows, ENOTEMPTY and EEXIST.
func isNotEmpty(err error) bool { return errors.Is(err, fs.ErrExist) }

func unlessGone(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// failure adds the folder to an error that names only an entry of it.
func failure(folder *os.Root, err error) error {
	if unlessGone(err) == nil {
		return nil
	}
	return fmt.Errorf("in %s: %w", folder.Name(), err)
}
