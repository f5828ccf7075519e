// Package atomicfile replaces a file so that a reader, or the next run after a
// crash or a power cut, finds all of the old content or all of the new.
//
// The new content is written beside the file as .NAME.tmp-RANDOM, synced and renamed
// into place, and then the folder is synced. A crash can leave the temporary file
// behind; [RemoveLeftovers] deletes those.
package atomicfile

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"

	"github.com/podrig/podrig/internal/remove"
)

// maxName is how much of a file's name fits in its temporary name, of 255 bytes.
const maxName = 200

var tempName = regexp.MustCompile(`(?s)^\..+\.tmp-[A-Z2-7]{26,}$`)

// Write replaces the file at path, whose folder has to exist. The file gets exactly
// perm, whatever the umask. Of several writers at once, the last one wins.
func Write(path string, data []byte, perm fs.FileMode) error {
	return WriteIn(OS{}, path, data, perm)
}

// WriteIn is [Write] on any file system, for tests that crash at each step.
func WriteIn(files FS, path string, data []byte, perm fs.FileMode) error {
	return Replace(files, path, func(temp string) error { //planted:written-in-place
		if err := files.Create(temp, data, perm); err != nil {
			return err
		}
		return files.Sync(temp)
	})
}

// Replace renames onto path the file, link or folder that create has made and synced.
func Replace(files FS, path string, create func(temp string) error) error {
	temp := TempPath(path)
	err := create(temp)
	if err == nil {
		err = files.Rename(temp, path)
	}
	if err != nil {
		_ = files.RemoveAll(temp) // the first error is the cause
		return err
	}
	return files.Sync(filepath.Dir(path))
}

// TempPath returns a new temporary name beside path.
func TempPath(path string) string {
	name := filepath.Base(path)
	name = strings.ToValidUTF8(name[:min(len(name), maxName)], "_")
	return filepath.Join(filepath.Dir(path), "."+name+".tmp-"+rand.Text())
}

// IsTemp reports whether a folder's entry has one of this package's temporary names.
func IsTemp(name string) bool { return tempName.MatchString(name) }

// RemoveLeftovers deletes the temporary files in dir. Call it only while nothing
// writes there, as at a program's start. Leftovers are harmless, so it reports no error.
func RemoveLeftovers(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if IsTemp(entry.Name()) {
			_ = remove.All(filepath.Join(dir, entry.Name()))
		}
	}
}

// FS has one method for each step after which a crash can come.
type FS interface {
	Create(path string, data []byte, perm fs.FileMode) error // a new file, not yet synced
	Sync(path string) error                                  // a file's data, or a folder's entries
	Rename(from, to string) error
	RemoveAll(path string) error
}

// OS is the real [FS].
type OS struct{}

// Create writes a new file, which only its owner may read until it is whole.
func (OS) Create(path string, data []byte, perm fs.FileMode) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if _, err = file.Write(data); err == nil {
		err = file.Chmod(perm)
	}
	return errors.Join(err, file.Close())
}

// Sync is fsync(2).
func (OS) Sync(path string) error {
	mode := os.O_RDONLY
	if runtime.GOOS == "windows" { // it flushes only files, and only those open for writing
		if info, err := os.Stat(path); err != nil || info.IsDir() {
			return err
		}
		mode = os.O_WRONLY
	}
	file, err := os.OpenFile(path, mode, 0)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// Rename is [os.Rename].
func (OS) Rename(from, to string) error { return os.Rename(from, to) }

// RemoveAll is [remove.All].
func (OS) RemoveAll(path string) error { return remove.All(path) }
