// Package kube lets podrig run Kubernetes' own Pods. It turns a v1.Pod into a pod for package
// podrun, and podrun's report into a v1.PodStatus. It does not import client-go, so talking
// to an API server is up to you.
//
//	runtime, err := cri.Open(ctx, endpoint, dir, cri.NodeConfig{}) // or processes.Open
//	node := kube.NodeOf("edge-1", runtime)
//	runner, err := podrun.New(runtime, store, podrun.Config[kube.Spec]{
//		Report: func(ctx context.Context, r podrun.Report[kube.Spec]) error {
//			pod := r.Pod.Sandbox.Pod.DeepCopy() // or the control plane's copy
//			node.SetStatus(pod, r)
//			return send(ctx, pod)
//		},
//	})
//	err = node.Replace(runner, list.Items)
//
// For pods in files, see the subpackage manifests, and for one file [DecodePod].
// [Node.Update] takes one pod at a time, [Node.Convert] also makes static ones, and [PodID] says
// what podrun calls a pod. Before you show a pod to anybody, use [WithoutSecrets].
//
// A [Runtime] of your own gets each container as a [Spec], and its variables from
// [Environment.Resolve].
//
// # What it guarantees
//
//   - A pod from a file runs as it would from an API server: it gets the same defaults.
//   - A field is honoured or refused. The only ones that are ignored can have no effect on a
//     node, such as those for the scheduler.
//   - Only the two system priority classes are known by name. With another, set priority too.
//   - One refusal names every field at fault, and quotes no secret.
//   - A new status, resourceVersion or managedFields is no change, and restarts nothing.
//
// Ephemeral containers, resource claims, scheduling gates, fileKeyRef and the rule
// RestartAllContainers are refused. Variables for Services are not set.
//
// # For the other packages
//
// For package eviction, [EvictionPod] and [EvictionResources] convert API objects, and
// [DecodeEvictionSettings] reads a KubeletConfiguration file. [NewSummaryObserver] reads a node
// through the kubelet's stats Summary, [EvictedStatus] words an eviction as the kubelet does,
// and [OOMScoreAdj] scores a container.
//
// For package startupmonitor, [Codec] is a staticpod Codec for Pod manifests, and
// [NewPodsChecker] judges a revision by the kubelet's /pods; [PodsChecker.Find] returns that pod.
package kube
