package startupmonitor_test

import (
	"context"
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	sm "github.com/podrig/podrig/startupmonitor"
)

func TestSnapshotsAsJSON(t *testing.T) {
	data, err := json.Marshal(sm.Snapshot{Running: true, Revision: 2, Attempt: 1, Spent: 3, Deadline: 4, Timeline: []sm.Milestone{{Name: "a", At: 1}}})
	require.NoError(t, err)
	require.Equal(t, `{"running":true,"revision":2,"attempt":1,"spent":3,"deadline":4,"ready":false,"timeline":[{"name":"a","at":1}]}`, string(data))

	data, err = json.Marshal(newRig(t).fake.Snapshot())
	require.NoError(t, err)
	require.Equal(t, `{"live":{"revision":2,"install":"2","uid":"uid-2"},"lastKnownGood":1,"revisions":[1,2],"records":1,"waiting":0}`, string(data))
}

func TestACheckThatTimesOutSaysSo(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.script.Script(2, step{Hang: true})
		var last error
		r.expect(sm.Config{Hooks: sm.Hooks{OnCheck: func(_ sm.Snapshot, _ time.Duration, err error) { last = err }}}, sm.OutcomeFellBack, 300*s)
		require.ErrorIs(t, last, context.DeadlineExceeded)
	})
}
