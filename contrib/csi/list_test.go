package csi_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/podrig/podrig/contrib/csi"
	"github.com/podrig/podrig/opexec/attach"
)

func page(next string, listing attach.Listing) *spec.ListVolumesResponse {
	resp := &spec.ListVolumesResponse{NextToken: next}
	for volume, nodes := range listing {
		resp.Entries = append(resp.Entries, &spec.ListVolumesResponse_Entry{
			Volume: &spec.Volume{VolumeId: volume},
			Status: &spec.ListVolumesResponse_VolumeStatus{PublishedNodeIds: nodes},
		})
	}
	return resp
}

// paged serves a first page on which v has no nodes, and then whatever second returns.
func paged(second func() (*spec.ListVolumesResponse, error)) *plugin {
	return &plugin{can: []capability{canList, canListNodes}, list: func(req *spec.ListVolumesRequest) (*spec.ListVolumesResponse, error) {
		if req.GetStartingToken() == "" {
			return page("2", attach.Listing{"v": nil}), nil
		}
		return second()
	}}
}

func TestListMergesPages(t *testing.T) {
	pages := map[string]*spec.ListVolumesResponse{
		"":  page("2", attach.Listing{"a": {"n2"}, "b": nil}),
		"2": page("3", nil),
		"3": page("", attach.Listing{"a": {"n1", "n2", "phantom"}, "c": {"n3"}}),
	}
	p := &plugin{can: []capability{canList, canListNodes}, list: func(req *spec.ListVolumesRequest) (*spec.ListVolumesResponse, error) {
		assert.EqualValues(t, 2, req.GetMaxEntries())
		return pages[req.GetStartingToken()], nil
	}}
	driver, _ := p.connect(t, csi.Config{PageSize: 2, KnownNode: func(id string) bool { return id != "phantom" }})
	all, err := driver.ListAttachments(t.Context(), "")
	require.NoError(t, err)
	require.Equal(t, attach.Listing{"a": {"n1", "n2"}, "b": nil, "c": {"n3"}}, all)
	one, err := driver.ListAttachments(t.Context(), "c")
	require.NoError(t, err)
	require.Equal(t, attach.Listing{"c": {"n3"}}, one)
}

func TestBrokenListingAppliesNothing(t *testing.T) {
	for want, second := range map[string]func() (*spec.ListVolumesResponse, error){
		"Internal":              func() (*spec.ListVolumesResponse, error) { return nil, status.Error(codes.Internal, "") },
		"Aborted":               func() (*spec.ListVolumesResponse, error) { return nil, status.Error(codes.Aborted, "") },
		"repeated a page token": func() (*spec.ListVolumesResponse, error) { return page("2", nil), nil },
	} {
		_, attacher := paged(second).connect(t, csi.Config{})
		require.NoError(t, attacher.Restore(attach.Attachment{Volume: "v", Node: "n1", State: attach.StateAttached}))
		_, err := attacher.Verify(t.Context(), "")
		require.ErrorContains(t, err, want)
		require.Equal(t, attach.StateAttached, attacher.Holders("v")[0].State)
	}
}

func TestRejectedTokenRestartsTheListing(t *testing.T) {
	var tries atomic.Int32
	_, attacher := paged(func() (*spec.ListVolumesResponse, error) {
		if tries.Add(1) == 1 {
			return nil, status.Error(codes.Aborted, "stale token")
		}
		return page("", nil), nil
	}).connect(t, csi.Config{})
	require.NoError(t, attacher.Restore(attach.Attachment{Volume: "v", Node: "n1", State: attach.StateAttached}))
	mismatches, err := attacher.Verify(t.Context(), "")
	require.NoError(t, err)
	require.Equal(t, []attach.Mismatch{{Volume: "v", Node: "n1", Kind: attach.MismatchMissing}}, mismatches)
}

func TestOneVolumeIsOneCall(t *testing.T) {
	p := &plugin{can: []capability{canGet, canListNodes}, get: func(volume string) ([]string, error) {
		return []string{"n1"}, status.Error(map[string]codes.Code{"gone": codes.NotFound, "bad": codes.Internal}[volume], "")
	}}
	driver, _ := p.connect(t, csi.Config{})
	for volume, want := range map[string]attach.Listing{"v": {"v": {"n1"}}, "gone": {}} {
		got, err := driver.ListAttachments(t.Context(), volume)
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
	_, err := driver.ListAttachments(t.Context(), "bad")
	require.Equal(t, codes.Internal, status.Code(err))
}

func TestListNeedsCapabilities(t *testing.T) {
	for _, can := range [][]capability{{canList, canGet}, {canListNodes, canGet}} {
		_, attacher := (&plugin{can: can}).connect(t, csi.Config{})
		_, err := attacher.Verify(t.Context(), "")
		require.ErrorIs(t, err, errors.ErrUnsupported)
	}
}

func TestPluginThatListsOnlyAttachedVolumes(t *testing.T) {
	var publishes atomic.Int32
	p := &plugin{
		can:     []capability{canPublish, canList, canListNodes},
		publish: func(context.Context, *spec.ControllerPublishVolumeRequest) error { publishes.Add(1); return nil },
		list:    func(*spec.ListVolumesRequest) (*spec.ListVolumesResponse, error) { return page("", nil), nil },
	}
	_, attacher := p.connect(t, csi.Config{})
	require.NoError(t, attacher.Restore(attach.Attachment{Volume: "v", Node: "n1", Mode: attach.ReadWriteOnce, State: attach.StateAttached}))
	for _, want := range []attach.State{attach.StateAttached, attach.StateUncertain} {
		_, err := attacher.Verify(t.Context(), "")
		require.NoError(t, err)
		require.Equal(t, want, attacher.Holders("v")[0].State)
	}
	_, err := attacher.Attach(t.Context(), exclusive("n2"))
	require.ErrorIs(t, err, attach.ErrConflict)
	_, err = attacher.Attach(t.Context(), exclusive("n1"))
	require.NoError(t, err)
	require.EqualValues(t, 1, publishes.Load())
}

func TestEndlessListingIsRefused(t *testing.T) {
	node := strings.Repeat("n", 1<<20)
	p := &plugin{can: []capability{canList, canListNodes}, list: func(req *spec.ListVolumesRequest) (*spec.ListVolumesResponse, error) {
		return page(req.GetStartingToken()+"x", attach.Listing{"v": {node}}), nil
	}}
	driver, _ := p.connect(t, csi.Config{})
	_, err := driver.ListAttachments(t.Context(), "")
	require.ErrorContains(t, err, "64 MiB")
}

func TestLongMessageIsCut(t *testing.T) {
	driver, _ := paged(func() (*spec.ListVolumesResponse, error) {
		return nil, status.Error(codes.Internal, strings.Repeat("x", 100_000))
	}).connect(t, csi.Config{})
	_, err := driver.ListAttachments(t.Context(), "")
	require.Equal(t, codes.Internal, status.Code(err))
	require.Less(t, len(err.Error()), 1100)
}
