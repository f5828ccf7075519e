package main

import (
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// folders stands in for disks and mounts.
type folders struct{ root string }

// path keeps any volume ID, even "..", to one name under the root.
func (f folders) path(volume string) string {
	return filepath.Join(f.root, "volume-"+url.QueryEscape(volume))
}

func (f folders) stage(volume string) error { return os.MkdirAll(f.path(volume), 0o750) }

// unstage has nothing to unmount, and the data has to stay.
func (folders) unstage(string) error { return nil }

func (f folders) publish(volume, target string) error {
	if _, err := os.Stat(f.path(volume)); err != nil {
		return status.Errorf(codes.FailedPrecondition, "volume %q is not staged: %v", volume, err)
	}
	err := os.Symlink(f.path(volume), target)
	if !errors.Is(err, fs.ErrExist) {
		return err
	}
	if current, _ := os.Readlink(target); current != f.path(volume) {
		return status.Errorf(codes.AlreadyExists, "%q holds something else", target)
	}
	return nil
}

func (f folders) unpublish(target string) error {
	current, err := os.Readlink(target)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil || filepath.Dir(current) != f.root {
		return status.Errorf(codes.FailedPrecondition, "%q was not published here", target)
	}
	return os.Remove(target)
}
