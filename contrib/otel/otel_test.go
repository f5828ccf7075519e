//go:build linux

package otel_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc"

	"github.com/podrig/podrig/contrib/cri"
	"github.com/podrig/podrig/contrib/internal/testenv"
	"github.com/podrig/podrig/contrib/kube"
	"github.com/podrig/podrig/contrib/otel"
	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/pleg/podrun"
)

func TestAnErrorMarksItsSpan(t *testing.T) {
	spans := tracetest.NewSpanRecorder()
	_, end := otel.Trace(sdk.NewTracerProvider(sdk.WithSpanProcessor(spans)))(t.Context(), "Stop")
	end(context.DeadlineExceeded)
	assert.Equal(t, sdk.Status{Code: codes.Error, Description: "context deadline exceeded"}, spans.Ended()[0].Status())
}

func TestAPodsStartIsOneTraceDownToItsCRICalls(t *testing.T) {
	testenv.WithFirstContainerd(t, func(t *testing.T, c *testenv.Containerd) {
		ctx, stop := context.WithTimeout(t.Context(), 2*time.Minute)
		defer stop()
		spans := tracetest.NewSpanRecorder()
		provider := sdk.NewTracerProvider(sdk.WithSpanProcessor(spans))
		node, err := cri.Open(ctx, c.Endpoint, t.TempDir(), cri.NodeConfig{DialOptions: []grpc.DialOption{otel.DialOption(provider)}})
		require.NoError(t, err)
		defer node.Close()
		pods, err := podrun.New[kube.Spec](node, new(podrun.MemoryStore), podrun.Config[kube.Spec]{
			Trace: otel.Trace(provider), Eviction: eviction.Config{DryRun: true},
		})
		require.NoError(t, err)
		pod, err := kube.DecodePod([]byte(`{apiVersion: v1, kind: Pod, metadata: {name: web, uid: u},
  spec: {hostNetwork: true, terminationGracePeriodSeconds: 1, containers: [{name: main, image: "` + testenv.Image + `"}]}}`))
		require.NoError(t, err)
		require.NoError(t, kube.Node{}.Update(pods, pod))
		go func() {
			defer stop()
			_, err := pods.Wait(ctx, "u", podrun.Status.Ready)
			assert.NoError(t, err)
			pods.Delete("u")
			_, err = pods.Wait(ctx, "u", func(podrun.Status) bool { return false })
			assert.ErrorIs(t, err, podrun.ErrGone)
		}()
		require.NoError(t, pods.Run(ctx))

		byID := map[trace.SpanID]sdk.ReadOnlySpan{}
		for _, span := range spans.Ended() {
			byID[span.SpanContext().SpanID()] = span
			if span.Name() == "startPod" {
				assert.Equal(t, []attribute.KeyValue{attribute.String("k8s.pod", "default/web"), attribute.String("k8s.pod.uid", "u")}, span.Attributes())
			}
		}
		var paths []string
		for _, span := range byID {
			path := ""
			for ; span != nil; span = byID[span.Parent().SpanID()] {
				path = span.Name() + " " + path
			}
			assert.False(t, strings.HasPrefix(path, "runtime.v1"), "a CRI call is a trace of its own")
			paths = append(paths, strings.TrimSpace(path))
		}
		assert.Subset(t, paths, []string{
			"startPod syncPod StartSandbox runtime.v1.RuntimeService/RunPodSandbox",
			"startPod syncPod Pull runtime.v1.ImageService/ImageStatus",
			"startPod syncPod Start runtime.v1.RuntimeService/CreateContainer",
			"startPod syncPod Start runtime.v1.RuntimeService/StartContainer",
			"syncTerminatingPod Stop runtime.v1.RuntimeService/StopContainer",
		})
	})
}
