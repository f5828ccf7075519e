//go:build linux

package main

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// BenchmarkSharedVolume times one ReadOnlyMany volume to 500 nodes at 100 ms a
// call, from the first object's creation until a watch has seen all attached. The
// comparison is the same operator, with one lock for the volume around each call.
func BenchmarkSharedVolume(b *testing.B) {
	const nodes, latency = 500, 100 * time.Millisecond
	c := startCluster(b)
	c.startReplica("leader")
	for i := range nodes {
		c.addNode(fmt.Sprint("node", i))
	}
	c.addVolume("first", corev1.ReadOnlyMany)
	c.create(attachment("first", "node0"))
	c.awaitStanding("first", 1, 0) // the leader is elected

	var volumeLock sync.Mutex
	volumes := 0
	for _, lock := range []string{"node-and-volume", "volume"} {
		c.plugin.setWork(func() {
			if lock == "volume" {
				volumeLock.Lock()
				defer volumeLock.Unlock()
			}
			time.Sleep(latency)
		})
		b.Run("lock="+lock, func(b *testing.B) {
			for b.Loop() {
				volumes++
				attachEverywhere(b, c.api, fmt.Sprint("shared", volumes), nodes)
			}
			require.Empty(b, c.plugin.recordedFaults())
		})
	}
}

func attachEverywhere(b *testing.B, api client.WithWatch, volume string, nodes int) {
	require.NoError(b, api.Create(b.Context(), persistentVolume(volume, corev1.ReadOnlyMany)))
	fromCache := &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}} // with etcd 3.4, the newest version may never come
	events, err := api.Watch(b.Context(), &storagev1.VolumeAttachmentList{}, fromCache)
	require.NoError(b, err)
	defer events.Stop()

	var creates errgroup.Group
	const writers = 10
	for first := range writers {
		creates.Go(func() error {
			for i := first; i < nodes; i += writers {
				if err := api.Create(b.Context(), attachment(volume, fmt.Sprint("node", i))); err != nil {
					return err
				}
			}
			return nil
		})
	}
	for attached := make(map[string]bool); len(attached) < nodes; {
		select {
		case event := <-events.ResultChan():
			va, ok := event.Object.(*storagev1.VolumeAttachment)
			require.True(b, ok, "the watch ended: %v", event)
			if va.Status.Attached && *va.Spec.Source.PersistentVolumeName == volume {
				attached[va.Name] = true
			}
		case <-time.After(patience):
			b.Fatalf("%d of %d are attached: %v", len(attached), nodes, creates.Wait())
		}
	}
	require.NoError(b, creates.Wait())
}
