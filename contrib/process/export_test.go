//go:build unix

package process

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

// CanCutFront reports whether dir's filesystem rotates a log in place with no loss.
func CanCutFront(t *testing.T, dir string) bool {
	file, err := os.CreateTemp(dir, "")
	require.NoError(t, err)
	defer file.Close()
	_, err = file.Write(make([]byte, 2*blockSize))
	require.NoError(t, err)
	return cutFront(file, blockSize) == nil
}
