//go:build suite

package pleg

import (
	"context"
	"errors"
	"io"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/types"
	internalapi "k8s.io/cri-api/pkg/apis"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
	"k8s.io/klog/v2"

	"github.com/podrig/podrig/contrib/cri"
	ours "github.com/podrig/podrig/pleg"
)

var errEventedPLEGStreamClosed = errors.New("the stream was closed")

type podRelister interface {
	RequestRelist(klog.Logger, types.UID)
}

type EventedPLEG struct {
	runtimeService              internalapi.RuntimeService
	relister                    podRelister
	eventedPlegMaxStreamRetries int // a Generator has no such limit
}

func NewEventedPLEG(service internalapi.RuntimeService, r podRelister, retries int) *EventedPLEG {
	return &EventedPLEG{service, r, retries}
}

// watchEventsChannel runs a Generator on an empty runtime that has the test's stream.
// The limit only saves waiting for the test's own timeout.
func (e *EventedPLEG) watchEventsChannel(ctx context.Context) {
	g, err := ours.New(streamOnly{e.runtimeService}, ours.Config{})
	if err != nil {
		panic(err)
	}
	defer time.AfterFunc(5*time.Second, func() { panic("the Generator is still watching") }).Stop()
	_ = g.Run(ctx) // the kubelet's returns nothing
}

type streamOnly struct{ service internalapi.RuntimeService }

func (streamOnly) List(context.Context) ([]ours.Pod, error) { return nil, nil }

func (streamOnly) Inspect(context.Context, ours.PodID) (ours.PodStatus, error) {
	return ours.PodStatus{}, nil
}

func (s streamOnly) Watch(ctx context.Context, _ func(ours.PodID)) error {
	return s.service.GetContainerEvents(ctx, nil, nil)
}

// processCRIEvents has a cri.Runtime read events, and passes on its hints for single pods.
func (e *EventedPLEG) processCRIEvents(logger klog.Logger, events <-chan *runtimeapi.ContainerEventResponse) {
	runtime, err := cri.New(eventConn{events: events}, cri.Config{})
	if err != nil {
		panic(err)
	}
	_ = runtime.Watch(context.Background(), func(id ours.PodID) { // it ends with the stream
		if id != "" {
			e.relister.RequestRelist(logger, types.UID(id))
		}
	})
}

// eventConn is a connection, and the one stream on it.
type eventConn struct {
	grpc.ClientStream
	events <-chan *runtimeapi.ContainerEventResponse
}

func (eventConn) Invoke(context.Context, string, any, any, ...grpc.CallOption) error { return nil }
func (eventConn) SendMsg(any) error                                                  { return nil }
func (eventConn) CloseSend() error                                                   { return nil }

func (c eventConn) NewStream(context.Context, *grpc.StreamDesc, string, ...grpc.CallOption) (grpc.ClientStream, error) {
	return c, nil
}

func (c eventConn) RecvMsg(into any) error {
	event, open := <-c.events
	if !open {
		return io.EOF
	}
	proto.Merge(into.(proto.Message), event)
	return nil
}
