//go:build unix && !linux

package cri

// nodeCgroups is never used here, since Open fails on any system but Linux.
type nodeCgroups struct{ cgroupTree }
