// Package kube connects podrig to the Kubernetes API types. It does not import
// client-go.
//
// [DecodePod] reads a manifest. For package eviction, there are conversions
// from a v1.Pod and from a KubeletConfiguration file. For package
// startupmonitor, there are a staticpod Codec for Pod manifests and a checker
// over the kubelet's /pods.
package kube
