//go:build linux

package main

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"google.golang.org/grpc"
	testpb "google.golang.org/grpc/interop/grpc_testing"
	"knative.dev/pkg/network/handlers"

	"github.com/podrig/podrig/contrib/grpcdrain"
	"github.com/podrig/podrig/drain"
)

const (
	backendVariable = "PODRIG_BALANCER_BACKEND"
	preStopPath     = "/wait-for-drain"
	work            = 5 * time.Millisecond // for each call

	request   = "hello\n"
	reply     = "ok\n"
	lastReply = "ok, and goodbye\n" // over TCP: make the next call on a new connection
)

type backendSpec struct {
	scenario
	Service, Admin port
}

func runBackendIfAsked() {
	text := os.Getenv(backendVariable)
	if text == "" {
		return
	}
	var spec backendSpec
	must(json.Unmarshal([]byte(text), &spec))
	sigterm, _ := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	service, err := spec.Service.listen()
	must(err)
	admin, err := spec.Admin.listen()
	must(err)

	switch spec.Method {
	case gracefulStop:
		serveAlone(sigterm, spec, service, admin)
	case knative:
		serveWithKnative(sigterm, spec, service, admin)
	default:
		serveWithPodrig(sigterm, spec, service, admin)
	}
	os.Exit(0)
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func serveWithPodrig(sigterm context.Context, spec backendSpec, service, admin net.Listener) {
	d, err := drain.New(drain.Config{QuietPeriod: spec.Quiet, ResumeAfter: detectionTime})
	must(err)
	server := drain.Server{Listener: service}
	switch spec.Protocol {
	case gRPC:
		server.Service, err = grpcdrain.New(d, register, grpcdrain.Config{})
	case rawTCP:
		server.Service = &tcpServer{listener: service, ready: d.Ready}
		server.Listener, err = d.Listener(service, drain.ListenerConfig{})
	default:
		server.HTTP = &http.Server{Handler: d.Handler(application), Protocols: httpProtocols(spec.Protocol)}
	}
	must(err)

	mux := http.NewServeMux()
	mux.Handle("/", d.Handler(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})))
	mux.Handle(preStopPath, d.PreStopHandler())
	must(d.Serve(sigterm, server, drain.Server{HTTP: &http.Server{Handler: mux}, Listener: admin, Admin: true}))
}

// serveAlone fails readiness on SIGTERM, and at once stops as gracefully as its library can.
func serveAlone(sigterm context.Context, spec backendSpec, service, admin net.Listener) {
	var server drain.Service
	switch spec.Protocol {
	case gRPC:
		plain := plainGRPC{grpc.NewServer()}
		register(plain.Server)
		server = plain
	case rawTCP:
		server = &tcpServer{listener: service, ready: func() bool { return sigterm.Err() == nil }}
	default:
		server = &http.Server{Handler: application, Protocols: httpProtocols(spec.Protocol)}
	}
	go func() { _ = server.Serve(service) }()
	go func() { _ = http.Serve(admin, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})) }()
	<-sigterm.Done()
	admin.Close()
	must(server.Shutdown(context.Background()))
}

// serveWithKnative drains and then shuts down, as Knative's queue-proxy does.
func serveWithKnative(sigterm context.Context, spec backendSpec, service, admin net.Listener) {
	d := &handlers.Drainer{Inner: application, QuietPeriod: spec.Quiet}
	if spec.Protocol == gRPC {
		inner := grpc.NewServer()
		register(inner)
		d.Inner = inner
	}
	server := &http.Server{Handler: d, Protocols: httpProtocols(spec.Protocol)}
	go func() { _ = server.Serve(service) }()
	go func() { _ = http.Serve(admin, d) }()
	<-sigterm.Done()
	d.Drain()
	must(server.Shutdown(context.Background()))
}

var application = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	time.Sleep(work)
	_, _ = io.WriteString(w, reply)
})

type grpcService struct {
	testpb.UnimplementedTestServiceServer
}

func (grpcService) EmptyCall(context.Context, *testpb.Empty) (*testpb.Empty, error) {
	time.Sleep(work)
	return &testpb.Empty{}, nil
}

func register(s *grpc.Server) { testpb.RegisterTestServiceServer(s, grpcService{}) }

type plainGRPC struct{ *grpc.Server }

func (s plainGRPC) Shutdown(context.Context) error {
	s.GracefulStop()
	return nil
}

// tcpServer answers lines, and says goodbye with the answer once it is not ready.
// Its clients always leave, so it has nothing to cut.
type tcpServer struct {
	listener net.Listener
	ready    func() bool
	serving  sync.RWMutex // read-held by each connection
}

func (s *tcpServer) Serve(l net.Listener) error {
	for {
		conn, err := l.Accept()
		if err != nil {
			return err
		}
		s.serving.RLock()
		go func() {
			defer s.serving.RUnlock()
			s.answer(conn)
		}()
	}
}

func (s *tcpServer) answer(conn net.Conn) {
	defer conn.Close()
	for lines := bufio.NewScanner(conn); lines.Scan(); {
		time.Sleep(work)
		if !s.ready() {
			_, _ = io.WriteString(conn, lastReply)
			return
		}
		_, _ = io.WriteString(conn, reply)
	}
}

func (s *tcpServer) Shutdown(context.Context) error {
	err := s.listener.Close()
	s.serving.Lock()
	defer s.serving.Unlock()
	return err
}
