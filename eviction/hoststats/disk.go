package hoststats

import (
	"context"
	"errors"
	"fmt"

	"github.com/podrig/podrig/eviction"
)

// filesystem has a zero capacity for what it does not count.
type filesystem struct {
	device        uint64
	bytes, inodes eviction.Reading
}

func (o *Observer) observeDisks(ctx context.Context) (eviction.Observation, error) {
	select {
	case o.diskTurn <- struct{}{}:
	case <-ctx.Done():
		return eviction.Observation{}, o.gaveUp(ctx)
	}
	var (
		obs  eviction.Observation
		err  error
		done = make(chan struct{})
	)
	go func() {
		obs, err = o.readDisks()
		<-o.diskTurn
		close(done)
	}()
	select {
	case <-done:
		return obs, err
	case <-ctx.Done():
		return eviction.Observation{}, o.gaveUp(ctx)
	}
}

func (o *Observer) gaveUp(ctx context.Context) error {
	return fmt.Errorf("waiting for nodefs %s and imagefs %s: %w", o.cfg.NodeFS, o.cfg.ImageFS, ctx.Err())
}

func (o *Observer) readDisks() (eviction.Observation, error) {
	obs := eviction.Observation{Signals: map[eviction.Signal]eviction.Reading{}, Layout: eviction.LayoutSingle}
	node, err := o.statFS(o.cfg.NodeFS)
	image := node
	if o.cfg.ImageFS != o.cfg.NodeFS {
		var imageErr error
		image, imageErr = o.statFS(o.cfg.ImageFS)
		err = errors.Join(err, imageErr)
	}
	layers := image
	switch {
	case o.cfg.ImageFS == o.cfg.NodeFS || err == nil && image.device == node.device:
	case o.cfg.LayersOnNodeFS:
		obs.Layout, layers = eviction.LayoutSplit, node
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
