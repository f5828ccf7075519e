//go:build unix && !linux

package process

import (
	"crypto/rand"
	"errors"
	"os"
)

func ownProgram() string {
	path, _ := os.Executable() // starting "" fails
	return path
}

func withShortPath[T any](folder string, use func(string) (T, error)) (result T, err error) {
	link := "/tmp/podrig-" + rand.Text()
	if err := os.Symlink(folder, link); err != nil {
		return result, err
	}
	defer os.Remove(link)
	return use(link)
}

func openPidfd(int) (*os.File, error) { return nil, errors.ErrUnsupported }

func isDelegated(string) bool { return false }
