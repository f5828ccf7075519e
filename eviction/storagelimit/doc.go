// Package storagelimit evicts the pods that exceed their own limits on local storage: an
// emptyDir's sizeLimit, or a container's or the pod's ephemeral-storage. Package admission
// runs it for you. By hand:
//
//	enforcer, err := storagelimit.New(node, storagelimit.Config{})
//	...
//	go enforcer.Run(ctx)
//
// It needs no pressure on the node. It runs beside an eviction.Manager, not in it, so that
// walking folders never delays an eviction for memory.
//
// Once each Config.Period, an [Enforcer] lists the pods, and measures those that have
// StorageLimits and are not critical. A limit is exceeded strictly above its value. All
// pods that exceed one are evicted at the same time, and the next round starts after
// them. A pod that is not measured stays; one whose eviction failed is tried again. Only the
// pod that was measured is evicted, never a later one under the same ID.
//
// An Eviction names the first limit that was exceeded: of a volume, then of the pod, then
// of a container. Its Signal and Message are the kubelet's, which alerts match on.
//
// # Not promised
//
// This is no quota: between two rounds a pod can write any amount.
package storagelimit
