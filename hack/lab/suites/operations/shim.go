//go:build suite

// Package nestedpendingoperations gives the tests of its namesake an opexec.Executor.
package nestedpendingoperations

import (
	"context"
	"errors"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/kubernetes/pkg/util/goroutinemap/exponentialbackoff"
	peer "k8s.io/kubernetes/pkg/volume/util/nestedpendingoperations"
	volumetypes "k8s.io/kubernetes/pkg/volume/util/types"

	"github.com/podrig/podrig/opexec"
)

const (
	EmptyUniquePodName    = peer.EmptyUniquePodName
	EmptyUniqueVolumeName = peer.EmptyUniqueVolumeName
	EmptyNodeName         = peer.EmptyNodeName
)

type executor interface {
	Run(v1.UniqueVolumeName, volumetypes.UniquePodName, types.NodeName, volumetypes.GeneratedOperations) error
	Wait()
}

type nestedPendingOperations struct {
	ours *opexec.Executor

	// A test takes lock and reads operations, to see which records are left.
	lock       struct{ Lock, Unlock func() }
	operations []record
}

type record struct {
	key struct{ podName volumetypes.UniquePodName }
}

func NewNestedPendingOperations(backoff bool) executor {
	var cfg opexec.Config
	if !backoff {
		cfg = opexec.Config{InitialBackoff: 1, MaxBackoff: 1}
	}
	ours, err := opexec.New(cfg)
	if err != nil {
		panic(err)
	}
	n := &nestedPendingOperations{ours: ours}
	n.lock.Lock = n.readRecords
	n.lock.Unlock = func() {}
	return n
}

func (n *nestedPendingOperations) Run(volume v1.UniqueVolumeName, pod volumetypes.UniquePodName, node types.NodeName, op volumetypes.GeneratedOperations) error {
	_, err := n.ours.Start(context.Background(), opexec.Operation{
		Key:  opexec.Key{Volume: string(volume), Node: string(node), Pod: string(pod)},
		Name: op.OperationName,
		Func: func(context.Context) error { return op.OperationFunc().DetailedErr },
	})
	if errors.Is(err, opexec.ErrBackoff) {
		return exponentialbackoff.NewExponentialBackoffError(op.OperationName, exponentialbackoff.ExponentialBackoff{})
	}
	return err
}

func (n *nestedPendingOperations) Wait() { _ = n.ours.Wait(context.Background()) }

func IsAlreadyExists(err error) bool { return errors.Is(err, opexec.ErrBusy) }

func (n *nestedPendingOperations) readRecords() {
	add := func(key opexec.Key) {
		var r record
		r.key.podName = volumetypes.UniquePodName(key.Pod)
		n.operations = append(n.operations, r)
	}
	snapshot := n.ours.Snapshot()
	for _, running := range snapshot.Running {
		add(running.Key)
	}
	for _, failed := range snapshot.Backoffs {
		add(failed.Key)
	}
}
