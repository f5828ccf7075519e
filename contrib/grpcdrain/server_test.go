package grpcdrain_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	testpb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/status"

	"github.com/podrig/podrig/contrib/grpcdrain"
	"github.com/podrig/podrig/drain"
)

func TestGoAway(t *testing.T) {
	for name, detection := range map[string]time.Duration{"at once": 0, "after 2s": 2 * time.Second} {
		bubble(t, "a client that keeps calling leaves, if the balancer notices "+name, func(t *testing.T) {
			old, other := startRig(t, grpcdrain.Config{}), startRig(t, grpcdrain.Config{})
			noticed := time.Now().Add(time.Second + detection)
			conn := dial(t, func() *rig {
				if time.Now().Before(noticed) {
					return old
				}
				return other
			})
			var took atomic.Int64
			time.AfterFunc(time.Second, func() {
				began := time.Now()
				assert.NoError(t, old.stop())
				took.Store(int64(time.Since(began)))
			})
			for range 1000 {
				call(t, conn)
				pass(10 * time.Millisecond)
			}
			require.InDelta(t, quiet+detection, took.Load(), float64(260*time.Millisecond))
		})
	}
	bubble(t, "an idle client is told at once, though another connection is silent", func(t *testing.T) {
		r := startRig(t, grpcdrain.Config{})
		silent, err := r.listener.Dial()
		require.NoError(t, err)
		conn := r.dial()
		call(t, conn)
		r.unready()
		require.Equal(t, connectivity.Idle, conn.GetState())
		call(t, r.dial())
		require.NoError(t, r.stopsAfter(quiet))
		_, err = silent.Read(make([]byte, 1))
		require.ErrorIs(t, err, io.EOF)
	})
	bubble(t, "a client that only checks health is left alone until the next drain", func(t *testing.T) {
		r := startRig(t, grpcdrain.Config{})
		r.unready()
		conn := r.dial()
		check(t, conn, "")
		pass(time.Minute)
		r.drainer.Reset()
		pass(time.Minute)
		require.Equal(t, connectivity.Ready, conn.GetState())
		r.unready()
		require.Equal(t, connectivity.Idle, conn.GetState())
	})
}

func TestCalls(t *testing.T) {
	slowCall := func(r *rig, seconds int32) <-chan error {
		client, result := testpb.NewTestServiceClient(r.dial()), make(chan error, 1)
		go func() {
			_, err := client.UnaryCall(r.t.Context(), &testpb.SimpleRequest{ResponseSize: seconds})
			result <- err
		}()
		synctest.Wait()
		return result
	}
	endlessStream := func(r *rig) testpb.TestService_FullDuplexCallClient {
		stream, err := testpb.NewTestServiceClient(r.dial()).FullDuplexCall(r.t.Context())
		require.NoError(r.t, err)
		synctest.Wait()
		return stream
	}
	all := func(string) bool { return true }

	bubble(t, "a unary call holds the drain", func(t *testing.T) {
		r := startRig(t, grpcdrain.Config{})
		result := slowCall(r, 60)
		require.Equal(t, drain.Snapshot{State: drain.StateServing, InFlight: 1}, r.drainer.Snapshot())
		require.NoError(t, r.stopsAfter(time.Minute))
		require.NoError(t, <-result)
	})
	bubble(t, "an excluded call is cut at CloseTimeout, and an excluded stream at once", func(t *testing.T) {
		r := startRig(t, grpcdrain.Config{IsExcluded: all})
		result, stream := slowCall(r, 60), endlessStream(r)
		require.Equal(t, drain.Snapshot{State: drain.StateServing}, r.drainer.Snapshot())
		require.ErrorIs(t, r.stopsAfter(quiet+4*time.Second), context.DeadlineExceeded)
		require.Equal(t, codes.Unavailable, status.Code(<-result))
		_, err := stream.Recv()
		require.ErrorContains(t, err, "the server is stopping")
	})
	bubble(t, "a stream's handler learns of the drain", func(t *testing.T) {
		r := startRig(t, grpcdrain.Config{})
		stream, err := testpb.NewTestServiceClient(r.dial()).StreamingOutputCall(t.Context(), &testpb.StreamingOutputCallRequest{})
		require.NoError(t, err)
		synctest.Wait()
		require.Equal(t, drain.Snapshot{State: drain.StateServing, LongLived: 1}, r.drainer.Snapshot())
		require.NoError(t, r.stopsAfter(quiet))
		_, err = stream.Recv()
		require.NoError(t, err)
		_, err = stream.Recv()
		require.ErrorIs(t, err, io.EOF)
	})
	bubble(t, "a stream that never ends is cut at its budget", func(t *testing.T) {
		r := startRig(t, grpcdrain.Config{})
		stream := endlessStream(r)
		err := r.stopsAfter(budget)
		require.ErrorIs(t, err, drain.ErrTimeout)
		require.ErrorContains(t, err, "cut 1 long-lived streams")
		_, err = stream.Recv()
		require.Equal(t, codes.Unavailable, status.Code(err))
		require.ErrorContains(t, err, "outlasted the server's drain")
	})
	bubble(t, "without a drain, Shutdown gives a stream until its context ends", func(t *testing.T) {
		r := startRig(t, grpcdrain.Config{})
		stream := endlessStream(r)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		require.ErrorIs(t, r.server.Shutdown(ctx), context.DeadlineExceeded)
		_, err := stream.Recv()
		require.Equal(t, codes.Unavailable, status.Code(err))
	})
	bubble(t, "a stream can be ordinary work", func(t *testing.T) {
		r := startRig(t, grpcdrain.Config{IsLongLived: func(string) bool { return false }})
		stream := endlessStream(r)
		time.AfterFunc(time.Hour, func() { assert.NoError(t, stream.CloseSend()) })
		require.NoError(t, r.stopsAfter(time.Hour))
	})
	bubble(t, "a stream's panic reaches the outermost interceptor", func(t *testing.T) {
		recovery := func(service any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handler grpc.StreamHandler) (err error) {
			defer func() { err = status.Errorf(codes.Internal, "%v", recover()) }()
			return handler(service, stream)
		}
		r := startRig(t, grpcdrain.Config{ServerOptions: []grpc.ServerOption{grpc.StreamInterceptor(recovery)}})
		stream, err := testpb.NewTestServiceClient(r.dial()).HalfDuplexCall(t.Context())
		require.NoError(t, err)
		_, err = stream.Recv()
		require.ErrorContains(t, err, "in a stream")
		require.NoError(t, r.stopsAfter(quiet))
	})
	bubble(t, "a panic after its stream was cut is in Shutdown's error", func(t *testing.T) {
		r := startRig(t, grpcdrain.Config{})
		_, err := testpb.NewTestServiceClient(r.dial()).StreamingInputCall(t.Context())
		require.NoError(t, err)
		synctest.Wait()
		var panicked *drain.PanicError
		require.ErrorAs(t, r.stopsAfter(budget), &panicked)
		require.Equal(t, "after the cut", panicked.Value)
	})
	bubble(t, "an idle server stops without an error, even with no time", func(t *testing.T) {
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		for i := range 20 {
			r := startRig(t, grpcdrain.Config{})
			if i%2 == 0 {
				call(t, r.dial())
				synctest.Wait()
			}
			require.NoError(t, r.server.Shutdown(ended))
		}
	})
	bubble(t, "a stalled handshake is cut at CloseTimeout", func(t *testing.T) {
		r := startRig(t, grpcdrain.Config{})
		conn, err := r.listener.Dial()
		require.NoError(t, err)
		_, err = io.WriteString(conn, "PRI")
		require.NoError(t, err)
		require.ErrorIs(t, r.stopsAfter(quiet+4*time.Second), context.DeadlineExceeded)
	})
}

func TestHealth(t *testing.T) {
	watch := func(t *testing.T, conn *grpc.ClientConn, service string) (next func() healthpb.HealthCheckResponse_ServingStatus) {
		stream, err := healthpb.NewHealthClient(conn).Watch(t.Context(), &healthpb.HealthCheckRequest{Service: service})
		require.NoError(t, err)
		return func() healthpb.HealthCheckResponse_ServingStatus {
			reply, err := stream.Recv()
			require.NoError(t, err)
			return reply.GetStatus()
		}
	}
	bubble(t, "follows the drainer, and is not counted", func(t *testing.T) {
		r := startRig(t, grpcdrain.Config{})
		conn, name := r.dial(), testpb.TestService_ServiceDesc.ServiceName
		require.Equal(t, serving, check(t, conn, ""))
		require.Equal(t, serving, check(t, conn, name))
		_, err := healthpb.NewHealthClient(conn).Check(t.Context(), &healthpb.HealthCheckRequest{Service: "unknown"})
		require.Equal(t, codes.NotFound, status.Code(err))

		r.unready()
		pass(time.Second)
		require.Equal(t, notServing, check(t, conn, ""))
		require.Equal(t, notServing, check(t, conn, name))
		require.Equal(t, serving, check(t, conn, "liveness"))
		require.Equal(t, serving, watch(t, conn, "liveness")())
		list, err := healthpb.NewHealthClient(conn).List(t.Context(), &healthpb.HealthListRequest{})
		require.NoError(t, err)
		require.Equal(t, notServing, list.GetStatuses()[name].GetStatus())
		require.Equal(t, serving, list.GetStatuses()["liveness"].GetStatus())
		require.NoError(t, r.stopsAfter(quiet-time.Second))
	})
	bubble(t, "a service of the user's own has its say", func(t *testing.T) {
		own := health.NewServer()
		r := startRig(t, grpcdrain.Config{}, func(s *grpc.Server) { healthpb.RegisterHealthServer(s, own) })
		conn := r.dial()
		next := watch(t, conn, "")
		require.Equal(t, serving, next())
		own.SetServingStatus("", notServing)
		require.Equal(t, notServing, next())
		require.Equal(t, notServing, check(t, conn, ""))
		r.unready()
		own.SetServingStatus("", serving)
		require.Equal(t, notServing, check(t, conn, ""))
		r.drainer.Reset()
		require.Equal(t, serving, next())
	})
	bubble(t, "100 restarts leave nothing", func(t *testing.T) {
		r := startRig(t, grpcdrain.Config{})
		conn := r.dial()
		next := watch(t, conn, "")
		require.Equal(t, serving, next())
		var goroutines int
		for i := range 100 {
			go r.drainer.PreStopHandler().ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil))
			require.Equal(t, notServing, next())
			synctest.Wait()
			call(t, conn)
			require.Equal(t, serving, next())
			call(t, conn)
			require.Equal(t, serving, check(t, conn, ""))
			pass(time.Minute)
			if i == 0 {
				goroutines = runtime.NumGoroutine()
			}
		}
		require.LessOrEqual(t, runtime.NumGoroutine(), goroutines+5, "a goroutine for each restart would be 99 more")
		require.NoError(t, r.stopsAfter(quiet))
	})
}

func TestNewRefuses(t *testing.T) {
	d, err := drain.New(drain.Config{})
	require.NoError(t, err)
	nothing := func(*grpc.Server) {}
	for want, tc := range map[string]struct {
		register func(*grpc.Server)
		cfg      grpcdrain.Config
	}{
		"a register function":     {},
		"Config.GoAwayPeriod":     {nothing, grpcdrain.Config{GoAwayPeriod: -1}},
		"Config.LivenessServices": {nothing, grpcdrain.Config{LivenessServices: []string{""}}},
		"panic: no database":      {register: func(*grpc.Server) { panic("no database") }},
	} {
		_, err := grpcdrain.New(d, tc.register, tc.cfg)
		require.ErrorContains(t, err, want)
	}
}

func TestServeFailsIfRegisterLaterPanics(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls atomic.Int32
		r := startRig(t, grpcdrain.Config{}, func(*grpc.Server) {
			if calls.Add(1) > 1 {
				panic("only once")
			}
		})
		r.dial().Connect()
		<-r.drainer.Draining()
		require.ErrorContains(t, r.stop(), "only once")
	})
}

func TestServeAfterShutdown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startRig(t, grpcdrain.Config{})
		require.NoError(t, r.stop())

		require.NoError(t, r.server.Serve(r.listener))
	})
}
