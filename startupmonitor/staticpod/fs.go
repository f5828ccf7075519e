package staticpod

import (
	"errors"
	"io/fs"
	"os"
	"runtime"

	"github.com/podrig/podrig/internal/remove"
)

// fileSystem has one method for each step after which a crash can come.
type fileSystem interface {
	ReadFile(path string) ([]byte, error)
	ReadDir(path string) ([]string, error)
	Readlink(path string) (string, error)
	Mkdir(path string) error
	Create(path string, data []byte) error
	Symlink(target, path string) error
	Rename(from, to string) error
	RemoveAll(path string) error
	Sync(path string) error // a file's data, or a folder's entries
}

type osFS struct{ noSync bool }

func (osFS) ReadFile(path string) ([]byte, error)  { return os.ReadFile(path) }
func (osFS) Readlink(path string) (string, error)  { return os.Readlink(path) }
func (osFS) Mkdir(path string) error               { return os.Mkdir(path, 0o755) }
func (osFS) Create(path string, data []byte) error { return os.WriteFile(path, data, 0o600) }
func (osFS) Symlink(target, path string) error     { return os.Symlink(target, path) }
func (osFS) Rename(from, to string) error          { return os.Rename(from, to) }
func (osFS) RemoveAll(path string) error           { return remove.All(path) }

func (osFS) ReadDir(path string) ([]string, error) {
	entries, err := os.ReadDir(path)
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, err
}

func (o osFS) Sync(path string) error {
	if o.noSync {
		return nil
	}
	mode := os.O_RDONLY
	if runtime.GOOS == "windows" { // it flushes only files, and only those open for writing
		if info, err := os.Stat(path); err != nil || info.IsDir() {
			return err
		}
		mode = os.O_WRONLY
	}
	f, err := os.OpenFile(path, mode, 0)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
