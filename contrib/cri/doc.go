// Package cri runs and reads pods on a container runtime, such as containerd or CRI-O, through the
// Container Runtime Interface.
//
// To run v1.Pods, open a [Node], which is a runtime for package podrun:
//
//	node, err := cri.Open(ctx, "unix:///run/containerd/containerd.sock", "/var/lib/agent", cri.NodeConfig{})
//	store, err := podrun.OpenFolder("/var/lib/agent/store")
//	runner, err := podrun.New[kube.Spec](node, store, podrun.Config[kube.Spec]{})
//	err = kube.NodeOf("edge-1", node).Replace(runner, pods)
//	err = runner.Run(ctx)
//
// To watch pods that others run, as beside a kubelet, give [New] a connection from [Dial]. That
// [Runtime] is one for package pleg, and changes nothing.
//
// # What a Node guarantees
//
// It sees and touches only the pods that were started from its state folder. They keep running
// when the agent stops, and the next agent with that folder takes them over. A kubelet ends every
// pod that it does not know, so do not share a runtime with one.
//
// It makes containers as a kubelet does, with their security contexts, networks, volumes and
// resources. What it cannot enforce, [Node.CheckPod] refuses by name.
//
// Logs are rotated, and [Node.Logs] reads them. Under disk pressure, the unused images that the
// Node pulled are removed before any pod is evicted. No other image ever is.
//
// Secrets, ConfigMaps, claims and logins to registries are yours to supply, through [NodeConfig].
// docs/containers.md lists each field, and the files in the state folder.
//
// # Limits
//
// A message from the runtime may have 64 MiB, and a list 250,000 items. Its errors and messages
// are cut to 4 KiB. The node's /etc/hosts may have 32 MiB, and its resolv.conf 1 MiB.
package cri
