//go:build !linux

package containers

import "errors"

// nodeCgroups implements Cgroups where there are none.
type nodeCgroups struct{}

func (nodeCgroups) Create(string, int64) error { return errors.ErrUnsupported }

func (nodeCgroups) Remove(string) error { return nil }

func (nodeCgroups) List(string) ([]string, error) { return nil, nil }

func (nodeCgroups) Unified() bool { return false }
