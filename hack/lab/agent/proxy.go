//go:build linux

package main

import (
	"errors"
	"io"
	"net"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/emptypb"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// proxy passes CRI calls on, but for the status calls of one container.
type proxy struct {
	endpoint string
	stop     func()
	runtime  *grpc.ClientConn
	victim   atomic.Pointer[string]
	hanging  atomic.Int64
}

func startProxy(socket string, runtime *grpc.ClientConn) (*proxy, error) {
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return nil, err
	}
	p := &proxy{endpoint: "unix://" + socket, runtime: runtime}
	server := grpc.NewServer(grpc.UnknownServiceHandler(p.relay))
	p.stop = server.Stop
	go func() { _ = server.Serve(listener) }()
	return p, nil
}

func (p *proxy) hangStatusOf(container string) { p.victim.Store(&container) }

// relay serves any CRI method: each has one request. An Empty carries any
// message whole, as unknown fields.
func (p *proxy) relay(_ any, caller grpc.ServerStream) error {
	ctx := caller.Context()
	method, _ := grpc.Method(ctx)
	var request any = &emptypb.Empty{}
	var status runtimeapi.ContainerStatusRequest
	if method == runtimeapi.RuntimeService_ContainerStatus_FullMethodName {
		request = &status
	}
	if err := caller.RecvMsg(request); err != nil {
		return err
	}
	if victim := p.victim.Load(); victim != nil && *victim == status.GetContainerId() {
		p.hanging.Add(1)
		defer p.hanging.Add(-1)
		<-ctx.Done()
		return ctx.Err()
	}

	callee, err := p.runtime.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, method)
	if err == nil {
		err = callee.SendMsg(request)
	}
	for err == nil {
		var reply emptypb.Empty
		if err = callee.RecvMsg(&reply); err == nil {
			err = caller.SendMsg(&reply)
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
