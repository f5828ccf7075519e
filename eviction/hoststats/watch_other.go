//go:build !linux

package hoststats

import (
	"context"
	"errors"
)

type notifier struct{}

func (*Observer) subscribe() (*notifier, error) { return nil, errors.ErrUnsupported }
func (*notifier) wait(context.Context) error    { return errors.ErrUnsupported }
func (*notifier) close()                        {}
