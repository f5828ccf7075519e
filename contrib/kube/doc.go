// Package kube connects podrig to the Kubernetes API types. It does not import
// client-go.
//
// [DecodePod] reads a manifest. For package eviction, [EvictionPod] and
// [EvictionResources] convert API objects, and [DecodeEvictionSettings] reads a
// KubeletConfiguration file. [NewSummaryObserver] reads a node through the kubelet's
// stats Summary, [EvictedStatus] words an eviction as the kubelet does, and
// [OOMScoreAdj] scores a container. For package startupmonitor, [Codec] is a
// staticpod Codec for Pod manifests, and [NewPodsChecker] judges a revision by the
// kubelet's /pods.
package kube
