package state

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

// Whatever is accepted can be written back, and then reads the same.
func FuzzStateFile(f *testing.F) {
	v1, err := os.ReadFile("../../staticpod/testdata/v1/resources/app-startup-monitor-state.json")
	require.NoError(f, err)
	f.Add(v1)
	f.Add([]byte("\ufeff{\"version\":1,\r\n\"later\":true}"))
	f.Fuzz(func(t *testing.T, data []byte) {
		first, err := decodeState(data)
		if err != nil {
			return
		}
		data, err = encodeState(first)
		require.NoError(t, err)
		second, err := decodeState(data)
		require.NoError(t, err)
		require.Equal(t, first, second)
	})
}
