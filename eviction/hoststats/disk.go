package hoststats

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/podrig/podrig/eviction"
)

// filesystem has a zero capacity for what it does not count.
type filesystem struct {
	device        uint64 // the same for all paths that share its space
	bytes, inodes eviction.Reading
}

func (o *Observer) observeDisks(ctx context.Context) (eviction.Observation, error) {
	obs, err := o.diskReads.Call(ctx, func(context.Context) (eviction.Observation, error) { return o.readDisks() })
	if err != nil && errors.Is(err, ctx.Err()) {
		err = fmt.Errorf("waiting for nodefs %s and imagefs %s: %w", o.cfg.NodeFS, cmp.Or(o.cfg.ImageFS, "(none)"), err)
	}
	return obs, err
}

func (o *Observer) readDisks() (eviction.Observation, error) {
	obs := eviction.Observation{Signals: map[eviction.Signal]eviction.Reading{}, Layout: eviction.LayoutSingle}
	node, err := o.statFS(o.cfg.NodeFS)
	var image filesystem // with no images, it has no signals
	if o.cfg.ImageFS != "" {
		var imageErr error
		image, imageErr = o.statFS(o.cfg.ImageFS)
		err = errors.Join(err, imageErr)
	}
	layers := image
	switch {
	case o.cfg.ImageFS == "" || o.cfg.ImageFS == o.cfg.NodeFS || err == nil && image.device == node.device:
	case o.cfg.LayersOnNodeFS:
		obs.Layout = eviction.LayoutSplit
		layers = node
	default:
		obs.Layout = eviction.LayoutSeparate
	}
	for signal, reading := range map[eviction.Signal]eviction.Reading{
		eviction.NodeFSAvailable: node.bytes, eviction.NodeFSInodesFree: node.inodes,
		eviction.ImageFSAvailable: image.bytes, eviction.ImageFSInodesFree: image.inodes,
		eviction.ContainerFSAvailable: layers.bytes, eviction.ContainerFSInodesFree: layers.inodes,
	} {
		if reading.Capacity > 0 {
			obs.Signals[signal] = reading
		}
	}
	return obs, err
}
