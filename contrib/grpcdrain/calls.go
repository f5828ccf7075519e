package grpcdrain

import (
	"context"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health/grpc_health_v1"
)

func (g *generation) unary(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	if strings.HasPrefix(info.FullMethod, healthPrefix) {
		reply, err := handler(ctx, req)
		return g.healthReply(req, reply), err
	}
	g.calls.Add(1)
	defer g.calls.Add(-1)
	if !g.isExcluded(info.FullMethod) {
		end := g.drainer.Begin()
		defer end()
		g.noteCall()
	}
	return handler(ctx, req)
}

func (g *generation) stream(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	handle := func() error { return handler(service, stream) }
	switch method := info.FullMethod; {
	case method == grpc_health_v1.Health_Watch_FullMethodName:
		_, err := g.uncounted.run(func() error { return g.watchHealth(service, stream, handler) })
		return err
	case g.isExcluded(method):
		_, err := g.uncounted.run(handle)
		return err
	}
	g.calls.Add(1)
	defer g.calls.Add(-1)
	if g.cfg.IsLongLived == nil || g.cfg.IsLongLived(info.FullMethod) {
		end := g.drainer.BeginLongLived()
		defer end()
		g.noteCall()
		wasCut, err := g.longLived.run(handle)
		if wasCut {
			g.cutStreams.Add(1)
		}
		return err
	}
	end := g.drainer.Begin()
	defer end()
	g.noteCall()
	return handle()
}

func (s *Server) isExcluded(method string) bool {
	return s.cfg.IsExcluded != nil && s.cfg.IsExcluded(method)
}

func (g *generation) noteCall() {
	if g.drainer.Ready() {
		return
	}
	select {
	case g.calledInDrain <- struct{}{}:
	default:
	}
}
