package cri

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"path"
	"strings"
	"sync"
	"time"
	"unicode"

	"google.golang.org/grpc"

	"github.com/podrig/podrig/internal/conf"
	"github.com/podrig/podrig/internal/guard"
)

// Instrument returns a connection that calls onCall after each call on conn, for
// metrics. Give it to [New] and to your own cri-api clients. An operation has the
// kubelet's name for it, such as "run_podsandbox". A stream is reported when it
// has been read to its end. A panic in onCall goes to logger, which may be nil.
func Instrument(conn grpc.ClientConnInterface, onCall func(operation string, took time.Duration, err error), logger *slog.Logger) grpc.ClientConnInterface {
	if conn == nil || onCall == nil {
		return conn
	}
	return &instrumented{conn: conn, onCall: onCall, logger: conf.Logger(logger)}
}

type instrumented struct {
	conn   grpc.ClientConnInterface
	onCall func(string, time.Duration, error)
	logger *slog.Logger
}

func (c *instrumented) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	began := time.Now()
	err := c.conn.Invoke(ctx, method, request, reply, options...)
	c.report(method, began, err)
	return err
}

func (c *instrumented) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	began := time.Now()
	stream, err := c.conn.NewStream(ctx, desc, method, options...)
	if err != nil {
		c.report(method, began, err)
		return nil, err
	}
	return &instrumentedStream{ClientStream: stream, onEnd: func(err error) { c.report(method, began, err) }}, nil
}

func (c *instrumented) report(method string, began time.Time, err error) {
	took := time.Since(began)
	guard.Hook(c.logger, "onCall", func() { c.onCall(operationName(method), took, err) })
}

type instrumentedStream struct {
	grpc.ClientStream
	onEnd func(error)
	ended sync.Once
}

func (s *instrumentedStream) RecvMsg(message any) error {
	err := s.ClientStream.RecvMsg(message)
	switch {
	case errors.Is(err, io.EOF):
		s.ended.Do(func() { s.onEnd(nil) })
	case err != nil:
		s.ended.Do(func() { s.onEnd(err) })
	}
	return err
}

// irregularNames has the methods that the kubelet does not count under their own name.
var irregularNames = map[string]string{
	"StreamContainers":         "list_containers",
	"StreamPodSandboxes":       "list_podsandbox",
	"UpdateContainerResources": "update_container",
}

// operationName turns "/runtime.v1.RuntimeService/RunPodSandbox" into "run_podsandbox".
func operationName(fullMethod string) string {
	method := path.Base(fullMethod)
	if name, ok := irregularNames[method]; ok {
		return name
	}
	var name strings.Builder
	for i, r := range strings.ReplaceAll(method, "PodSandbox", "Podsandbox") {
		if i > 0 && unicode.IsUpper(r) {
			name.WriteByte('_')
		}
		name.WriteRune(unicode.ToLower(r))
	}
	return name.String()
}
