// Package probes checks and converts a v1.Container's probes and hooks. Package kube uses
// it for podrun, through [Fill]. Use it yourself to drive a [probe.Prober] by hand:
//
//	if errs := probes.Validate(field.NewPath("container"), c); len(errs) > 0 { ... }
//	container := probes.For(c, probes.Target{Host: podIP})
//
// Nothing here needs the API server's defaults to have been applied.
//
// [Validate] refuses what an API server would, by field name. It also refuses three things
// that a kubelet accepts and then cannot run: a named port that the container does not
// declare, a header value that HTTP does not allow, and a tcpSocket hook.
//
// The fields that are alpha in Kubernetes 1.37, httpGet.protocol and grpc.mode, are
// not read. $(VAR) in a command is for the caller to expand.
package probes
