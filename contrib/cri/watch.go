package cri

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/podrig/podrig/pleg"
)

// ackDelay is the time that a runtime gets to act on what it has been told, or
// has announced, where CRI has no acknowledgement.
const ackDelay = 100 * time.Millisecond

// Watch implements [pleg.Watcher]. An event is only a hint to look at its pod again,
// or at all pods if it names none.
//
//   - containerd 2 has a stream of events, for any number of readers.
//   - containerd 1.7 gives each event to one reader only. Beside a kubelet that
//     reads them, set [Config.NoWatch].
//   - containerd 1.6 has none, nor has CRI-O without enable_pod_events. Watch
//     returns [errors.ErrUnsupported], and a Generator polls.
//
// CRI does not confirm a subscription, so the first, empty hint comes with the first
// event, or when the stream has stayed open for a moment. The stream is always
// drained, because containerd 2 holds up its own work for a slow reader.
func (r *Runtime) Watch(ctx context.Context, hint func(pleg.PodID)) error {
	if r.cfg.NoWatch {
		return fmt.Errorf("cri: watching is turned off: %w", errors.ErrUnsupported)
	}
	subscribed, err := r.follow(ctx, hint)
	if status.Code(err) == codes.Unimplemented || !subscribed && errors.Is(err, io.EOF) {
		return fmt.Errorf("cri: the runtime has no event stream: %w", errors.ErrUnsupported)
	}
	return failure(ctx, "watching events", err)
}

func (r *Runtime) follow(ctx context.Context, hint func(pleg.PodID)) (subscribed bool, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := r.client.GetContainerEvents(ctx, &runtimeapi.GetEventsRequest{}, large())
	if err != nil {
		return false, err
	}
	// The reply to a later call shows that the runtime has read the subscription.
	if _, err := r.client.Version(ctx, &runtimeapi.VersionRequest{}); err != nil {
		return false, err
	}

	events := make(chan *runtimeapi.ContainerEventResponse)
	var streamErr error // set before events is closed
	go func() {
		defer close(events)
		for {
			event, err := stream.Recv()
			if err != nil {
				streamErr = err
				return
			}
			events <- event
		}
	}()
	defer func() {
		cancel()
		for range events { //nolint:revive // ends the reader, also if hint panics
		}
	}()

	lookAgain := time.NewTimer(ackDelay)
	defer lookAgain.Stop()
	for {
		select {
		case <-lookAgain.C:
			subscribed = true
			hint("")
		case event, open := <-events:
			if !open {
				return subscribed, streamErr
			}
			if !subscribed {
				subscribed = true
				lookAgain.Stop()
				hint("")
			}
			if id, ours := r.subject(event); ours {
				hint(id)
				// This event can come before the list changes, and no other follows.
				if event.GetContainerEventType() == runtimeapi.ContainerEventType_CONTAINER_DELETED_EVENT {
					lookAgain.Reset(ackDelay)
				}
			}
		}
	}
}

// subject returns the pod that an event is about, or the empty ID if it does not say.
func (r *Runtime) subject(event *runtimeapi.ContainerEventResponse) (id pleg.PodID, ours bool) {
	sandbox := event.GetPodSandboxStatus()
	if sandbox.GetMetadata() == nil {
		return "", true
	}
	for key, want := range r.cfg.Labels {
		if value, ok := sandbox.GetLabels()[key]; !ok || value != want {
			return "", false
		}
	}
	return podOf(sandbox), true
}
