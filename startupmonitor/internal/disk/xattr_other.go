//go:build !linux

package disk

func getAttribute(string, string) (string, error) { return "", nil }

func setAttribute(string, string, string) error { return nil }
