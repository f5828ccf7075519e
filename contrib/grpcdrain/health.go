package grpcdrain

import (
	"context"
	"slices"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
)

const (
	healthService = "grpc.health.v1.Health"
	healthPrefix  = "/" + healthService + "/"
)

// registerHealth adds a health service that always says SERVING, unless the user
// has registered one. Either way, the interceptors correct its answers in a drain.
func (s *Server) registerHealth(server *grpc.Server) {
	services := server.GetServiceInfo()
	if _, ok := services[healthService]; ok {
		return
	}
	always := health.NewServer()
	for name := range services {
		always.SetServingStatus(name, healthpb.HealthCheckResponse_SERVING)
	}
	for _, name := range s.cfg.LivenessServices {
		always.SetServingStatus(name, healthpb.HealthCheckResponse_SERVING)
	}
	healthpb.RegisterHealthServer(server, always)
}

// healthOf is what clients are told, where the health service says own.
func (s *Server) healthOf(service string, own *healthpb.HealthCheckResponse) *healthpb.HealthCheckResponse {
	serving := own.GetStatus() == healthpb.HealthCheckResponse_SERVING
	if serving && !s.drainer.Ready() && !slices.Contains(s.cfg.LivenessServices, service) {
		return &healthpb.HealthCheckResponse{Status: healthpb.HealthCheckResponse_NOT_SERVING}
	}
	return own
}

// healthReply corrects the reply to Check or List.
func (s *Server) healthReply(req, reply any) any {
	switch reply := reply.(type) {
	case *healthpb.HealthCheckResponse:
		check, _ := req.(*healthpb.HealthCheckRequest)
		return s.healthOf(check.GetService(), reply)
	case *healthpb.HealthListResponse:
		statuses := map[string]*healthpb.HealthCheckResponse{}
		for service, own := range reply.GetStatuses() {
			statuses[service] = s.healthOf(service, own)
		}
		return &healthpb.HealthListResponse{Statuses: statuses}
	}
	return reply
}

func (s *Server) watchHealth(service any, stream grpc.ServerStream, handler grpc.StreamHandler) error {
	w := &healthWatch{ServerStream: stream, server: s}
	var follower sync.WaitGroup
	defer follower.Wait()
	ctx, cancel := context.WithCancel(stream.Context())
	defer cancel()
	follower.Go(func() { w.followDrainer(ctx) })
	return handler(service, w)
}

// healthWatch is a Watch stream that changes with the health service and with the drainer.
type healthWatch struct {
	grpc.ServerStream
	server *Server

	mu        sync.Mutex // guards the fields below, and keeps sends from overlapping
	service   string
	own, sent *healthpb.HealthCheckResponse // nil until the health service first answers
}

func (w *healthWatch) RecvMsg(m any) error {
	err := w.ServerStream.RecvMsg(m)
	req, _ := m.(*healthpb.HealthCheckRequest)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.service = req.GetService()
	return err
}

func (w *healthWatch) SendMsg(m any) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	own, ok := m.(*healthpb.HealthCheckResponse)
	if !ok {
		return w.ServerStream.SendMsg(m)
	}
	w.own = &healthpb.HealthCheckResponse{Status: own.GetStatus()}
	return w.sendChangeLocked()
}

func (w *healthWatch) sendChangeLocked() error {
	if w.own == nil {
		return nil
	}
	now := w.server.healthOf(w.service, w.own)
	if w.sent != nil && w.sent.GetStatus() == now.GetStatus() {
		return nil
	}
	w.sent = now
	return w.ServerStream.SendMsg(now)
}

func (w *healthWatch) followDrainer(ctx context.Context) {
	d := w.server.drainer
	for {
		// Chosen before the send, so that no change after it is missed.
		nextChange := d.Serving
		if d.Ready() {
			nextChange = d.Draining
		}
		changed := nextChange()

		w.mu.Lock()
		err := w.sendChangeLocked()
		w.mu.Unlock()
		if err != nil {
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}
