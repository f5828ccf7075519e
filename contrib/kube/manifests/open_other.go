//go:build !linux

package manifests

func openForWriting(string) bool { return false }
