package staticpod

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"path/filepath"
	"strings"
	"syscall"
)

// writeFile replaces a file, wholly or not at all.
func (s *Store) writeFile(path string, data []byte) error {
	return s.replace(path, func(temp string) error {
		if err := s.fs.Create(temp, data); err != nil {
			return err
		}
		return s.fs.Sync(temp)
	})
}

// replace renames what create made onto path. The temporary name is random, so
// that two processes with no lock between them never write the same file.
func (s *Store) replace(path string, create func(temp string) error) error {
	dir, prefix := filepath.Dir(path), "."+filepath.Base(path)+".tmp-"
	s.sweep(dir, prefix)
	temp := filepath.Join(dir, prefix+rand.Text())
	err := create(temp)
	if err == nil {
		err = s.fs.Rename(temp, path)
	}
	if err != nil {
		_ = s.fs.RemoveAll(temp) // or else the next sweep will
		return err
	}
	return s.fs.Sync(dir)
}

// sweep removes what a crash left. That is harmless, so failure is no error.
func (s *Store) sweep(dir, prefix string) {
	names, _ := s.fs.ReadDir(dir)
	for _, name := range names {
		if strings.HasPrefix(name, prefix) {
			_ = s.fs.RemoveAll(filepath.Join(dir, name))
		}
	}
}

// mkdirAll syncs even folders that exist: a run that was cut off may have made them.
func (s *Store) mkdirAll(dir string) error {
	parent := filepath.Dir(dir)
	if parent == dir {
		return nil
	}
	if err := s.mkdirAll(parent); err != nil {
		return err
	}
	err := s.fs.Mkdir(dir)
	existed := errors.Is(err, fs.ErrExist)
	if err != nil && !existed {
		return err
	}
	err = s.fs.Sync(parent)
	if existed && (errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EINVAL) || errors.Is(err, syscall.EROFS) || errors.Is(err, errors.ErrUnsupported)) {
		return nil // unreadable or read-only, so not of our making
	}
	return err
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:16])
}
