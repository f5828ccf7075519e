// Package otel sends podrig's spans to OpenTelemetry, under the kubelet's names.
//
//	node, err := cri.Open(ctx, endpoint, dir, cri.NodeConfig{DialOptions: []grpc.DialOption{otel.DialOption(provider)}})
//	pods, err := podrun.New[kube.Spec](node, store, podrun.Config[kube.Spec]{Trace: otel.Trace(provider)})
//
// A pod's start is then one trace: startPod, each syncPod below it, the runner's calls of
// the runtime below those, and at the bottom the CRI calls, which carry the trace on to the
// runtime. A pod's end has syncTerminatingPod and syncTerminatedPod.
//
// [Trace] also fits the field Trace in the Configs of lifecycle and opexec.
package otel

import (
	"context"
	"log/slog"

	"go.opentelemetry.io/contrib/instrumentation/google.golang.org/grpc/otelgrpc"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc"
	"google.golang.org/grpc/stats"
)

// kubeletKeys has the kubelet's names for attributes.
var kubeletKeys = map[string]string{"pod": "k8s.pod", "uid": "k8s.pod.uid"}

// Trace returns the function for a Config's field Trace.
func Trace(provider trace.TracerProvider) func(context.Context, string, ...slog.Attr) (context.Context, func(error)) {
	tracer := provider.Tracer("github.com/podrig/podrig")
	return func(ctx context.Context, name string, attrs ...slog.Attr) (context.Context, func(error)) {
		attributes := make([]attribute.KeyValue, len(attrs))
		for i, attr := range attrs {
			if key, ok := kubeletKeys[attr.Key]; ok {
				attr.Key = key
			}
			attributes[i] = attribute.String(attr.Key, attr.Value.String())
		}
		ctx, span := tracer.Start(ctx, name, trace.WithAttributes(attributes...))
		return ctx, func(err error) {
			if err != nil {
				span.SetStatus(codes.Error, err.Error())
			}
			span.End()
		}
	}
}

// DialOption gives a span to each gRPC call that is made within one. The lists and inspects
// that go on all the time have none, since each would be a trace of its own.
func DialOption(provider trace.TracerProvider) grpc.DialOption {
	return grpc.WithStatsHandler(withinSpans{otelgrpc.NewClientHandler(
		otelgrpc.WithTracerProvider(provider), otelgrpc.WithPropagators(propagation.TraceContext{}))})
}

type withinSpans struct{ stats.Handler }

func (h withinSpans) TagRPC(ctx context.Context, info *stats.RPCTagInfo) context.Context {
	if !trace.SpanContextFromContext(ctx).IsValid() {
		return ctx
	}
	return h.Handler.TagRPC(ctx, info)
}

func (h withinSpans) HandleRPC(ctx context.Context, s stats.RPCStats) {
	if trace.SpanContextFromContext(ctx).IsValid() {
		h.Handler.HandleRPC(ctx, s)
	}
}
