package operations

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/kubernetes/pkg/volume/util/nestedpendingoperations"
	volumetypes "k8s.io/kubernetes/pkg/volume/util/types"

	"github.com/podrig/podrig/opexec"
)

// subject is either implementation.
type subject struct {
	// starter prepares work outside the measured loop.
	starter func(work func()) func(opexec.Key) error
	pending func(opexec.Key) bool
	isBusy  func(error) bool
	wait    func()
}

var impls = []struct {
	name string
	new  func(testing.TB) subject
}{{"impl=peer", newPeer}, {"impl=podrig", newPodrig}}

func newExecutor(tb testing.TB) *opexec.Executor {
	e, err := opexec.New(opexec.Config{})
	require.NoError(tb, err)
	return e
}

func newPodrig(tb testing.TB) subject {
	e, ctx := newExecutor(tb), context.Background()
	return subject{
		starter: func(work func()) func(opexec.Key) error {
			f := func(context.Context) error { work(); return nil }
			return func(k opexec.Key) error {
				_, err := e.Start(ctx, opexec.Operation{Key: k, Name: "attach", Func: f})
				return err
			}
		},
		pending: func(k opexec.Key) bool { _, ok := e.Pending(k); return ok },
		isBusy:  func(err error) bool { return errors.Is(err, opexec.ErrBusy) },
		wait:    func() { _ = e.Wait(ctx) }, // ctx never ends
	}
}

func newPeer(testing.TB) subject {
	ops := nestedpendingoperations.NewNestedPendingOperations(true)
	return subject{
		starter: func(work func()) func(opexec.Key) error {
			op := volumetypes.GeneratedOperations{
				OperationName: "attach",
				OperationFunc: func() volumetypes.OperationContext { work(); return volumetypes.OperationContext{} },
			}
			return func(k opexec.Key) error {
				return ops.Run(v1.UniqueVolumeName(k.Volume), volumetypes.UniquePodName(k.Pod), types.NodeName(k.Node), op)
			}
		},
		pending: func(k opexec.Key) bool {
			return ops.IsOperationPending(v1.UniqueVolumeName(k.Volume), volumetypes.UniquePodName(k.Pod), types.NodeName(k.Node))
		},
		isBusy: nestedpendingoperations.IsAlreadyExists,
		wait:   ops.Wait,
	}
}
