package workqueue

import (
	"context"

	clientqueue "k8s.io/client-go/util/workqueue"
)

type (
	// DoWorkPieceFunc does one piece of [ParallelizeUntil]'s work.
	DoWorkPieceFunc = clientqueue.DoWorkPieceFunc
	// Options is an option of [ParallelizeUntil].
	Options = clientqueue.Options
)

// ParallelizeUntil calls client-go's, which uses no queue.
func ParallelizeUntil(ctx context.Context, workers, pieces int, doWorkPiece DoWorkPieceFunc, opts ...Options) {
	clientqueue.ParallelizeUntil(ctx, workers, pieces, doWorkPiece, opts...)
}

// WithChunkSize makes a worker of [ParallelizeUntil] take c pieces at a time.
func WithChunkSize(c int) Options { return clientqueue.WithChunkSize(c) }
