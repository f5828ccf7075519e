package drain

import (
	"bytes"
	"io"
	"net/http"
	"strings"
)

// The little of gRPC that a health answer needs, so that the package does not import it.
const (
	grpcContentType = "application/grpc"
	grpcStatus      = "Grpc-Status"
	grpcHealthCheck = "/grpc.health.v1.Health/Check"
	grpcHealthWatch = "/grpc.health.v1.Health/Watch"

	grpcOK            = "0"
	grpcUnimplemented = "12"

	// Each is a message's frame (not compressed, two bytes long) around a
	// HealthCheckResponse, whose field 1 is the status.
	grpcServing    = "\x00\x00\x00\x00\x02\x08\x01"
	grpcNotServing = "\x00\x00\x00\x00\x02\x08\x02"

	// grpcLiveness is a frame around a HealthCheckRequest, whose field 1 is the service.
	grpcLiveness = "\x00\x00\x00\x00\x0a\x0a\x08liveness"

	maxHealthRequest = 4096
)

func isGRPC(h http.Header) bool { return strings.HasPrefix(first(h, "Content-Type"), grpcContentType) }

// asksForLiveness reports whether a gRPC probe is of the service "liveness". It puts back
// what it reads of the body.
func asksForLiveness(r *http.Request) bool {
	start, _ := io.ReadAll(io.LimitReader(r.Body, int64(len(grpcLiveness)))) // the next reader meets the error
	r.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(start), r.Body), r.Body}
	return string(start) == grpcLiveness
}

func serveGRPCProbe(w http.ResponseWriter, r *http.Request, healthy bool, answer http.Handler) {
	if healthy {
		probe := &probeWriter{ResponseWriter: w}
		answer.ServeHTTP(probe, r)
		if isGRPC(w.Header()) {
			return
		}
		clear(w.Header())
		healthy = probe.status < http.StatusBadRequest
	}

	w.Header().Set("Content-Type", grpcContentType)
	if r.URL.Path != grpcHealthCheck && r.URL.Path != grpcHealthWatch {
		w.Header().Set(grpcStatus, grpcUnimplemented)
		return
	}
	// net/http resets a stream whose request was not read to its end.
	_, _ = io.CopyN(io.Discard, r.Body, maxHealthRequest)
	reply := grpcNotServing
	if healthy {
		reply = grpcServing
	}
	w.Header().Set("Trailer", grpcStatus)
	_, _ = io.WriteString(w, reply)
	w.Header().Set(grpcStatus, grpcOK)
}

// probeWriter passes on the answer of a handler that speaks gRPC itself. Of
// any other answer it keeps only the status.
type probeWriter struct {
	http.ResponseWriter
	status int // 0 if none was written, which means 200
}

func (w *probeWriter) WriteHeader(status int) {
	if isGRPC(w.Header()) {
		w.ResponseWriter.WriteHeader(status)
	} else if w.status < http.StatusOK {
		w.status = status
	}
}

func (w *probeWriter) Write(p []byte) (int, error) {
	if isGRPC(w.Header()) {
		return w.ResponseWriter.Write(p)
	}
	w.WriteHeader(http.StatusOK)
	return len(p), nil
}

func (w *probeWriter) Flush() {
	if isGRPC(w.Header()) {
		_ = http.NewResponseController(w.ResponseWriter).Flush()
	}
}
