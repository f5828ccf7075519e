package kube_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/contrib/kube"
	"github.com/podrig/podrig/eviction"
)

const kubeletHead = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"

func TestDecodeEvictionSettings(t *testing.T) {
	const text = kubeletHead + `maxPods: 110
authentication: {anonymous: {enabled: false}}
evictionHard:
  memory.available: 500Mi
  nodefs.available: 10%
evictionSoft: {memory.available: 1.5Gi}
evictionSoftGracePeriod: {memory.available: 1m30s}
evictionMinimumReclaim: {nodefs.available: "0Mi", imagefs.available: 2Gi}
evictionMaxPodGracePeriod: 60
evictionPressureTransitionPeriod: 30s
mergeDefaultEvictionSettings: false
`
	want := eviction.Settings{
		Hard:                     eviction.Thresholds{eviction.MemoryAvailable: {Quantity: 500 << 20}, eviction.NodeFSAvailable: {Percent: 10}},
		NoDefaults:               true,
		Soft:                     eviction.Thresholds{eviction.MemoryAvailable: {Quantity: 1536 << 20}},
		SoftGracePeriod:          eviction.GracePeriods{eviction.MemoryAvailable: 90 * time.Second},
		MinimumReclaim:           eviction.MinimumReclaims{eviction.NodeFSAvailable: {}, eviction.ImageFSAvailable: {Quantity: 2 << 30}},
		MaxPodGracePeriod:        time.Minute,
		PressureTransitionPeriod: 30 * time.Second,
	}
	for name, form := range savedForms(t, text) {
		got, err := kube.DecodeEvictionSettings([]byte(form))
		require.NoError(t, err, name)
		assert.Equal(t, want, got, name)
	}
}

func TestDecodeEvictionSettingsKeepsDefaults(t *testing.T) {
	// kubeadm writes the zero period.
	got, err := kube.DecodeEvictionSettings([]byte(kubeletHead + "evictionPressureTransitionPeriod: 0s\n"))
	require.NoError(t, err)
	assert.False(t, got.NoPressureTransitionPeriod)
	thresholds, err := got.Thresholds()
	require.NoError(t, err)
	assert.Len(t, thresholds, 5)
}

func TestDecodeEvictionSettingsRefuses(t *testing.T) {
	for text, want := range map[string]string{
		webManifest: `kind "Pod"`,
		kubeletHead + "evictionhard: {memory.available: 1Gi}":   `unknown field "evictionhard"`,
		kubeletHead + "eviction-hard: memory.available<1Gi":     `unknown field "eviction-hard"`,
		kubeletHead + "mergeDefaultEvictionSetting: true":       `unknown field "mergeDefaultEvictionSetting"`,
		kubeletHead + "evictionHard: {memory.available: 100MB}": "100MB",
		kubeletHead + "evictionHard: {mem.available: 1Gi}":      "mem.available",
		kubeletHead + "evictionHard: {pid.available: 1000}":     "evictionHard: found a number where a string belongs",
		kubeletHead + "evictionHard: {pid.available: }":         "pid.available",
		kubeletHead + "evictionHard: {}\nevictionHard: {}":      `"evictionHard" already set`,
		kubeletHead + "evictionMaxPodGracePeriod: 30s":          "evictionMaxPodGracePeriod",
	} {
		_, err := kube.DecodeEvictionSettings([]byte(text))
		assert.ErrorContains(t, err, want, text)
	}
}
