package main

import (
	"os"
	"path/filepath"
	"testing"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
)

// slow holds up the publishing of a target named "slow".
type slow struct {
	folders
	began, proceed chan struct{}
}

func (s slow) publish(volume, target string) error {
	if filepath.Base(target) == "slow" {
		close(s.began)
		<-s.proceed
	}
	return s.folders.publish(volume, target)
}

func TestNodeService(t *testing.T) {
	ctx := t.Context()
	dir, err := os.MkdirTemp("", "csi") // t.TempDir can be too long for a socket
	require.NoError(t, err)
	socket := filepath.Join(dir, "csi.sock")
	disks := slow{folders{filepath.Join(dir, "volumes")}, make(chan struct{}), make(chan struct{}, 1)}
	served := make(chan error, 1)
	go func() { served <- serve(ctx, socket, "n1", disks) }()
	t.Cleanup(func() {
		close(disks.proceed)
		require.NoError(t, <-served)
		require.NoError(t, os.RemoveAll(dir))
	})

	conn, err := grpc.NewClient("unix:"+socket, grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	defer conn.Close()
	client := spec.NewNodeClient(conn)
	info, err := client.NodeGetInfo(ctx, &spec.NodeGetInfoRequest{}, grpc.WaitForReady(true))
	require.NoError(t, err)
	require.Equal(t, "n1", info.GetNodeId())

	const volume = "../disk"
	publish := func(pod string) error {
		_, err := client.NodePublishVolume(ctx, &spec.NodePublishVolumeRequest{VolumeId: volume, TargetPath: filepath.Join(dir, pod)})
		return err
	}
	unpublish := func(pod string) error {
		_, err := client.NodeUnpublishVolume(ctx, &spec.NodeUnpublishVolumeRequest{VolumeId: volume, TargetPath: filepath.Join(dir, pod)})
		return err
	}
	unstage := func() error {
		_, err := client.NodeUnstageVolume(ctx, &spec.NodeUnstageVolumeRequest{VolumeId: volume, StagingTargetPath: dir})
		return err
	}

	require.Equal(t, codes.FailedPrecondition, status.Code(publish("quick")))
	_, err = client.NodeStageVolume(ctx, &spec.NodeStageVolumeRequest{StagingTargetPath: dir})
	require.Equal(t, codes.InvalidArgument, status.Code(err))
	_, err = client.NodeStageVolume(ctx, &spec.NodeStageVolumeRequest{VolumeId: volume, StagingTargetPath: dir})
	require.NoError(t, err)
	require.NoDirExists(t, filepath.Join(dir, "disk"))

	published := make(chan error, 1)
	go func() { published <- publish("slow") }()
	<-disks.began
	require.Equal(t, codes.Aborted, status.Code(publish("slow")), "a retry")
	err = unstage()
	require.Equal(t, codes.Aborted, status.Code(err))
	require.ErrorContains(t, err, `"publish"`)
	require.NoError(t, publish("quick"), "another pod does not wait")
	require.NoError(t, publish("quick"), "a repeat")
	disks.proceed <- struct{}{}
	require.NoError(t, <-published)

	require.NoError(t, os.WriteFile(filepath.Join(dir, "quick", "file"), nil, 0o600))
	require.FileExists(t, filepath.Join(dir, "slow", "file"))
	require.Equal(t, codes.AlreadyExists, status.Code(publish("volumes")))
	require.Equal(t, codes.FailedPrecondition, status.Code(unpublish("volumes")))
	for _, pod := range []string{"slow", "quick", "quick"} {
		require.NoError(t, unpublish(pod))
		require.NoFileExists(t, filepath.Join(dir, pod))
	}
	require.NoError(t, unstage())
}
