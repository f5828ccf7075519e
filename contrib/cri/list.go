package cri

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

func (r *Runtime) sandboxes(ctx context.Context, filter *runtimeapi.PodSandboxFilter) (all []*runtimeapi.PodSandbox, err error) {
	err = r.sandboxList.call(func() error {
		stream, err := r.client.StreamPodSandboxes(ctx, &runtimeapi.StreamPodSandboxesRequest{Filter: filter}, large())
		if err == nil {
			all, err = collect(stream, (*runtimeapi.StreamPodSandboxesResponse).GetPodSandboxes)
		}
		return err
	}, func() error {
		reply, err := r.client.ListPodSandbox(ctx, &runtimeapi.ListPodSandboxRequest{Filter: filter}, large())
		all = reply.GetItems()
		return err
	})
	if err != nil {
		return nil, failure(ctx, "listing sandboxes", err)
	}
	return all, nil
}

func (r *Runtime) containers(ctx context.Context, filter *runtimeapi.ContainerFilter) (all []*runtimeapi.Container, err error) {
	err = r.containerList.call(func() error {
		stream, err := r.client.StreamContainers(ctx, &runtimeapi.StreamContainersRequest{Filter: filter}, large())
		if err == nil {
			all, err = collect(stream, (*runtimeapi.StreamContainersResponse).GetContainers)
		}
		return err
	}, func() error {
		reply, err := r.client.ListContainers(ctx, &runtimeapi.ListContainersRequest{Filter: filter}, large())
		all = reply.GetContainers()
		return err
	})
	if err != nil {
		return nil, failure(ctx, "listing containers", err)
	}
	return all, nil
}

// listMethod remembers which form of a list call the runtime has.
type listMethod struct {
	unaryOnly atomic.Bool
}

func (m *listMethod) call(streamed, unary func() error) error {
	if !m.unaryOnly.Load() {
		if err := streamed(); status.Code(err) != codes.Unimplemented {
			return err
		}
		m.unaryOnly.Store(true)
	}
	err := unary()
	if code := status.Code(err); code == codes.ResourceExhausted || code == codes.Unavailable {
		m.unaryOnly.Store(false) // the runtime may since have been upgraded
	}
	return err
}

// collect returns the items of all batches, or none: a part of a list would read as removals.
func collect[Batch, Item any](stream grpc.ServerStreamingClient[Batch], items func(*Batch) []Item) (all []Item, err error) {
	for {
		batch, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return all, nil
		}
		if err != nil {
			return nil, err
		}
		if all = append(all, items(batch)...); len(all) > maxListed {
			return nil, fmt.Errorf("the list has over %d items", maxListed)
		}
	}
}

func large() grpc.CallOption { return grpc.MaxCallRecvMsgSize(maxMessage) }
