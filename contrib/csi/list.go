package csi

import (
	"context"
	"errors"
	"fmt"
	"slices"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/podrig/podrig/opexec/attach"
)

// listAttempts bounds how often a listing starts, when the plugin rejects its
// own page token.
const listAttempts = 3

// ListAttachments returns the nodes that one volume or, if that is empty, every volume is
// published to. For one volume it calls ControllerGetVolume if the plugin has
// that; otherwise it reads every page of ListVolumes. A failed page fails the
// whole listing. If the plugin cannot tell, the error matches
// [errors.ErrUnsupported].
func (d *Driver) ListAttachments(ctx context.Context, volume string) (attach.Listing, error) {
	switch {
	case !d.can.PublishedNodes:
		return nil, fmt.Errorf("csi: the plugin lacks LIST_VOLUMES_PUBLISHED_NODES: %w", errors.ErrUnsupported)
	case volume != "" && d.can.GetVolume:
		return d.getVolume(ctx, volume)
	case !d.can.ListVolumes:
		return nil, fmt.Errorf("csi: the plugin lacks LIST_VOLUMES: %w", errors.ErrUnsupported)
	}
	for attempt := 1; ; attempt++ {
		listing, err := d.listPages(ctx, volume)
		if status.Code(err) != codes.Aborted || attempt == listAttempts {
			return listing, err
		}
	}
}

func (d *Driver) getVolume(ctx context.Context, volume string) (attach.Listing, error) {
	listing := make(attach.Listing)
	resp, err := d.client.ControllerGetVolume(ctx, &spec.ControllerGetVolumeRequest{VolumeId: volume})
	switch {
	case err == nil:
		d.add(listing, volume, resp.GetStatus().GetPublishedNodeIds())
	case status.Code(err) != codes.NotFound:
		return nil, rpcError("ControllerGetVolume", err, nil)
	}
	return sorted(listing), nil
}

func (d *Driver) listPages(ctx context.Context, volume string) (attach.Listing, error) {
	listing := make(attach.Listing)
	used := make(map[string]bool)
	size := 0
	for token := ""; !used[token]; {
		used[token] = true
		resp, err := d.client.ListVolumes(ctx, &spec.ListVolumesRequest{MaxEntries: d.cfg.PageSize, StartingToken: token})
		if err != nil {
			return nil, rpcError("ListVolumes", err, nil)
		}
		size += proto.Size(resp)
		if size > maxListing || len(used) > maxPages {
			return nil, errors.New("csi: ListVolumes: the listing is too large; the limits are 10,000 pages and 64 MiB")
		}
		for _, entry := range resp.GetEntries() {
			if id := entry.GetVolume().GetVolumeId(); id != "" && (volume == "" || volume == id) {
				d.add(listing, id, entry.GetStatus().GetPublishedNodeIds())
			}
		}
		token = resp.GetNextToken()
		if token == "" {
			return sorted(listing), nil
		}
	}
	return nil, errors.New("csi: ListVolumes: the plugin repeated a page token, so its pages would never end")
}

// add merges, because a volume may be on more than one page.
func (d *Driver) add(listing attach.Listing, volume string, published []string) {
	nodes := listing[volume]
	for _, node := range published {
		if d.cfg.KnownNode == nil || d.cfg.KnownNode(node) {
			nodes = append(nodes, node)
		}
	}
	listing[volume] = nodes
}

func sorted(listing attach.Listing) attach.Listing {
	for volume, nodes := range listing {
		slices.Sort(nodes)
		listing[volume] = slices.Compact(nodes)
	}
	return listing
}
