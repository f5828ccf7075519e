// Package probes turns a v1.Container's probes into those of [probe.Prober].
//
// [Validate] refuses what an API server would, by field name, for manifests that
// come from elsewhere. [For] converts. Neither needs the API server's defaults to
// have been applied.
//
// Validate also refuses two things that a kubelet accepts and then cannot run, so
// that such a probe never fails: a named port that the container does not declare,
// and a header value that HTTP does not allow.
//
// The fields that are alpha in Kubernetes 1.37, httpGet.protocol and grpc.mode, are
// not read. $(VAR) in a command is for the caller to expand.
package probes
