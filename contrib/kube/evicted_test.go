package kube_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podrig/podrig/contrib/kube"
	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/capacity"
	"github.com/podrig/podrig/eviction/storagelimit"
)

// The lab compares whole statuses with those of the kubelet's eviction manager.
func TestEvictedStatus(t *testing.T) {
	now, earlier := time.Unix(2000, 0), metav1.Unix(1000, 0)
	pressure := func(signal eviction.Signal, limit, available int64) eviction.Eviction {
		return eviction.Eviction{Signal: signal, Reason: eviction.ReasonEvicted, Breach: eviction.Breach{
			Threshold: eviction.Threshold{Signal: signal}, Limit: limit, Observed: eviction.Reading{Available: available, Capacity: 100},
		}}
	}
	for message, e := range map[string]eviction.Eviction{
		"The node was low on resource: memory. Threshold quantity: 100Mi, available: 5Ki. ":          pressure(eviction.MemoryAvailable, 100<<20, 5<<10),
		"The node was low on resource: inodes. Threshold quantity: 2k, available: 1024. ":            pressure(eviction.NodeFSInodesFree, 2000, 1024),
		"The node was low on resource: memory. memory.stall is 60%, and the hard threshold is 30%. ": pressure(eviction.MemoryStall, 70, 40),
		"The node was low on resource: pids. ":                                                       {Signal: eviction.PIDAvailable, Reason: eviction.ReasonEvicted},
		"Preempted in order to admit critical pod":                                                   {Reason: capacity.ReasonPreempting},
	} {
		pod := &v1.Pod{Status: v1.PodStatus{Phase: v1.PodRunning, Conditions: []v1.PodCondition{{Type: v1.PodReady}}}}
		status := kube.EvictedStatus(pod, e, nil, now)
		assert.Equal(t, v1.PodFailed, status.Phase)
		assert.Equal(t, e.Reason, status.Reason)
		assert.Equal(t, message, status.Message)
		require.Len(t, status.Conditions, 2)
		assert.Equal(t, v1.DisruptionTarget, status.Conditions[1].Type)
		assert.Equal(t, v1.PodReasonTerminationByKubelet, status.Conditions[1].Reason)
		assert.Equal(t, now, status.Conditions[1].LastTransitionTime.Time)

		pod.Status.Conditions[0] = v1.PodCondition{Type: v1.DisruptionTarget, Status: v1.ConditionTrue, LastTransitionTime: earlier}
		status = kube.EvictedStatus(pod, e, nil, now)
		require.Len(t, status.Conditions, 1)
		assert.Equal(t, earlier, status.Conditions[0].LastTransitionTime)
		assert.Empty(t, pod.Status.Conditions[0].Reason, "the pod was changed")
	}

	overLimit := eviction.Eviction{Signal: storagelimit.SignalVolume, Reason: eviction.ReasonEvicted, Message: "too full"}
	assert.Equal(t, v1.PodStatus{Phase: v1.PodFailed, Reason: "Evicted", Message: "too full"}, kube.EvictedStatus(new(v1.Pod), overLimit, nil, now))
	assert.Zero(t, kube.EvictedStatus(new(v1.Pod), eviction.Eviction{Signal: eviction.MemoryAvailable, Reason: eviction.ReasonRestarted}, nil, now))
}
