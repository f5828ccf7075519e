package cri_test

import (
	"context"
	"errors"
	"io"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/podrig/podrig/contrib/cri"
	"github.com/podrig/podrig/pleg"
)

func event(kind api.ContainerEventType, pod, owner string) *api.ContainerEventResponse {
	return &api.ContainerEventResponse{ContainerEventType: kind, PodSandboxStatus: &api.PodSandboxStatus{
		Metadata: &api.PodSandboxMetadata{Uid: pod}, Labels: map[string]string{"owner": owner},
	}}
}

// sending returns a stream that sends the events and then ends with err.
func sending(err error, events ...*api.ContainerEventResponse) func(eventStream) error {
	return func(out eventStream) error {
		for _, e := range events {
			if err := out.Send(e); err != nil {
				return err
			}
		}
		return err
	}
}

func holding(events ...*api.ContainerEventResponse) func(eventStream) error {
	return func(out eventStream) error {
		err := sending(nil, events...)(out)
		<-out.Context().Done()
		return err
	}
}

// hints watches until the stream ends or has given limit hints.
func hints(t *testing.T, rt *cri.Runtime, limit int) (all []pleg.PodID, err error) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	err = rt.Watch(ctx, func(id pleg.PodID) {
		if all = append(all, id); len(all) == limit {
			cancel()
		}
	})
	return all, err
}

func TestEveryEventOfOursIsAHint(t *testing.T) {
	const started = api.ContainerEventType_CONTAINER_STARTED_EVENT
	s := &server{events: sending(status.Error(codes.Unavailable, "restarting"),
		event(started, "a", "me"),
		event(started, "theirs", "you"),
		event(99, "b", "me"),
		&api.ContainerEventResponse{ContainerId: "no-sandbox"},
		event(started, "c", "me"),
	)}
	got, err := hints(t, s.start(t, cri.Config{Labels: map[string]string{"owner": "me"}}), -1)
	require.Equal(t, codes.Unavailable, status.Code(err))
	require.Equal(t, []pleg.PodID{"", "a", "b", "", "c"}, got)
}

func TestAQuietStreamSaysThatItIsSubscribed(t *testing.T) {
	got, err := hints(t, (&server{events: holding()}).start(t, cri.Config{}), 1)
	require.ErrorIs(t, err, context.Canceled)
	require.Equal(t, []pleg.PodID{""}, got)
}

func TestADeletionIsFollowedByASecondLook(t *testing.T) {
	s := &server{events: holding(event(api.ContainerEventType_CONTAINER_DELETED_EVENT, "a", ""))}
	got, err := hints(t, s.start(t, cri.Config{}), 3)
	require.ErrorIs(t, err, context.Canceled)
	require.Equal(t, []pleg.PodID{"", "a", ""}, got)
}

func TestAFloodIsDrained(t *testing.T) {
	flood := make([]*api.ContainerEventResponse, 5000)
	for i := range flood {
		flood[i] = event(api.ContainerEventType_CONTAINER_STOPPED_EVENT, "a", "")
	}
	got, err := hints(t, (&server{events: sending(nil, flood...)}).start(t, cri.Config{}), -1)
	require.ErrorIs(t, err, io.EOF)
	require.NotErrorIs(t, err, errors.ErrUnsupported, "a stream that has worked is worth another try")
	require.Len(t, got, 1+len(flood))
}

func TestNoStreamIsUnsupportedAndSilent(t *testing.T) {
	for name, s := range map[string]*server{"unimplemented": {}, "ends at once": {events: sending(nil)}} {
		got, err := hints(t, s.start(t, cri.Config{}), -1)
		require.ErrorIs(t, err, errors.ErrUnsupported, name)
		require.Empty(t, got, name)
	}
}

func TestNoWatchTakesNoEventFromOthers(t *testing.T) {
	s := &server{events: holding()}
	_, err := hints(t, s.start(t, cri.Config{NoWatch: true}), 1)
	require.ErrorIs(t, err, errors.ErrUnsupported)
	require.Zero(t, s.count("events", 0))
}
