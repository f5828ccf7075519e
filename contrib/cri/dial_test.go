package cri_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/podrig/podrig/contrib/cri"
)

func TestDialTakesThePathAsText(t *testing.T) {
	path := socketPath(t, "a b%zz#c?.sock")
	serve(t, path, &server{})
	for _, endpoint := range []string{path, "unix:" + path, "unix://" + path} {
		conn, err := cri.Dial(t.Context(), endpoint)
		require.NoError(t, err)
		require.NoError(t, conn.Close())
	}
}

func TestDialNamesWhatIsWrong(t *testing.T) {
	missing, other := socketPath(t, "missing.sock"), socketPath(t, "other.sock")
	serve(t, other, api.UnimplementedRuntimeServiceServer{})
	for endpoint, want := range map[string]string{
		"unix://" + missing: "connecting to " + missing,
		"unix://" + other:   other + " does not serve CRI v1",
		"tcp://" + missing:  "is not of the form unix:///PATH",
		"":                  "is not of the form unix:///PATH",
	} {
		_, err := cri.Dial(t.Context(), endpoint)
		require.ErrorContains(t, err, want)
	}
}

func TestTheConnectionOutlivesARestart(t *testing.T) {
	path := socketPath(t, "cri.sock")
	stop := serve(t, path, &server{})
	rt := connect(t, path, cri.Config{})
	stop()
	_, err := rt.List(t.Context())
	require.Error(t, err)

	serve(t, path, &server{})
	require.Eventually(t, func() bool {
		_, err := rt.List(t.Context())
		return err == nil
	}, 30*time.Second, 10*time.Millisecond)
}
