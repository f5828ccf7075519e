//go:build !linux

package hoststats_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/eviction/hoststats"
)

func TestUnsupported(t *testing.T) {
	_, err := hoststats.New(hoststats.Config{})
	require.ErrorIs(t, err, errors.ErrUnsupported)
}
