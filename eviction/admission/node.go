package admission

import (
	"context"
	"errors"

	"github.com/podrig/podrig/eviction"
)

// Node is the machine, as eviction sees it. It may also be an [eviction.Watcher] and
// a [StorageMeter].
type Node interface {
	eviction.Observer
	// Usage is that of [eviction.Evictor].
	Usage(ctx context.Context, resource eviction.Resource, pods []eviction.Pod) (map[string]eviction.Usage, error)
}

// StorageMeter is a [Node] on which pods' StorageLimits are enforced.
type StorageMeter interface {
	// StorageUsage is that of package storagelimit's Node.
	StorageUsage(ctx context.Context, pods []eviction.Pod) (map[string]eviction.Storage, error)
}

// NodeOf makes a Node of an observer, such as package hoststats has, and a
// runtime's measure of its pods. It passes on the observer's wakes, and is no StorageMeter.
func NodeOf(observer eviction.Observer, usage func(context.Context, eviction.Resource, []eviction.Pod) (map[string]eviction.Usage, error)) Node {
	return joinedNode{observer, usage}
}

type joinedNode struct {
	eviction.Observer
	usage func(context.Context, eviction.Resource, []eviction.Pod) (map[string]eviction.Usage, error)
}

func (n joinedNode) Usage(ctx context.Context, resource eviction.Resource, pods []eviction.Pod) (map[string]eviction.Usage, error) {
	return n.usage(ctx, resource, pods)
}

func (n joinedNode) Watch(ctx context.Context, resource eviction.Resource, wake func()) error {
	if watcher, ok := n.Observer.(eviction.Watcher); ok {
		return watcher.Watch(ctx, resource, wake)
	}
	return errors.ErrUnsupported
}
