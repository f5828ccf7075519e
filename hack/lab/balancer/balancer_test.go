//go:build linux

package main

import (
	"os"
	"os/exec"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMain(m *testing.M) {
	runBackendIfAsked()
	m.Run()
}

func requireHAProxy(t *testing.T) {
	_, err := exec.LookPath("haproxy")
	if err != nil && os.Getenv("PODRIG_E2E") != "required" {
		t.Skip("needs haproxy on PATH")
	}
	require.NoError(t, err)
}

// The quiet period is long, since a busy machine can keep HAProxy from noticing a drain.
func TestNoCallFails(t *testing.T) {
	requireHAProxy(t)
	var runs sync.WaitGroup
	for _, s := range scenarios(scenario{Rounds: 1, Quiet: 4 * time.Second, Grace: patience}, string(podrig)) {
		runs.Go(func() {
			r, err := s.run(t.Context())
			assert.NoError(t, err, "%v", s)
			assert.Empty(t, r.failures, "%v", s)
			assert.Positive(t, r.calls, "%v", s)
			assert.Zero(t, r.killed, "%v: the clients did not leave", s)
		})
	}
	runs.Wait()
}

func TestFailedCallsAreSeen(t *testing.T) {
	requireHAProxy(t)
	r, err := scenario{Protocol: rawTCP, Method: gracefulStop, Rounds: 3, Grace: 0}.run(t.Context())
	require.NoError(t, err)
	require.NotEmpty(t, r.failures)
}
