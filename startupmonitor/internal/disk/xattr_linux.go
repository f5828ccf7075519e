package disk

import (
	"errors"
	"syscall"
)

func getAttribute(path, name string) (string, error) {
	size, err := syscall.Getxattr(path, name, nil)
	if errors.Is(err, syscall.ENODATA) || errors.Is(err, syscall.ENOTSUP) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	value := make([]byte, size)
	_, err = syscall.Getxattr(path, name, value)
	return string(value), err
}

// setAttribute removes the attribute if value is empty, since a new file may inherit one.
func setAttribute(path, name, value string) error {
	old, err := getAttribute(path, name)
	switch {
	case err != nil || old == value:
		return err
	case value == "":
		return syscall.Removexattr(path, name)
	}
	return syscall.Setxattr(path, name, []byte(value), 0)
}
