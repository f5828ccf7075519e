package csimock

import (
	"context"
	"sync"
	"testing"
	"time"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/kubernetes/test/e2e/storage/drivers/csi-test/mock/service"

	"github.com/podrig/podrig/contrib/csi"
	"github.com/podrig/podrig/opexec"
	"github.com/podrig/podrig/opexec/attach"
	"github.com/podrig/podrig/opexec/reconcile"
)

func request(volume, node string) attach.Request[csi.Data] {
	return attach.Request[csi.Data]{Volume: volume, Node: node, Mode: attach.ReadWriteOnce}
}

func (p *plugin) driver(cfg csi.Config) *csi.Driver {
	driver, err := csi.New(p.t.Context(), p.conn, cfg)
	require.NoError(p.t, err)
	return driver
}

func TestDriver(t *testing.T) {
	p := startPlugin(t, service.Config{})
	driver := p.driver(csi.Config{PageSize: 2})
	require.Equal(t, csi.Capabilities{Publish: true, PublishReadOnly: true, ListVolumes: true, GetVolume: true, PublishedNodes: true}, driver.Capabilities())

	readOnly := request("1", nodeID)
	readOnly.Data.ReadOnly = true
	for range 2 {
		metadata, err := driver.Attach(t.Context(), readOnly)
		require.NoError(t, err)
		require.Equal(t, attach.Metadata{"device": "/dev/mock", "readonly": "true"}, metadata)
		require.True(t, p.published("1"))
	}
	_, err := driver.Attach(t.Context(), request("1", nodeID))
	require.Equal(t, codes.AlreadyExists, status.Code(err))
	_, err = driver.Attach(t.Context(), request("missing", nodeID))
	require.Equal(t, codes.NotFound, status.Code(err))

	for volume, want := range map[string]attach.Listing{
		"":        {"1": {nodeID}, "2": {nodeID}, "3": {nodeID}},
		"2":       {"2": {nodeID}},
		"missing": {},
	} {
		listing, err := driver.ListAttachments(t.Context(), volume)
		require.NoError(t, err)
		require.Equal(t, want, listing)
	}

	for _, volume := range []string{"1", "1", "missing"} {
		require.NoError(t, driver.Detach(t.Context(), request(volume, nodeID)))
	}
	require.False(t, p.published("1"))
}

func TestPluginWithNothingToAttach(t *testing.T) {
	driver := startPlugin(t, service.Config{DisableAttach: true}).driver(csi.Config{})
	_, err := driver.Attach(t.Context(), request("1", nodeID))
	require.NoError(t, err)
	require.NoError(t, driver.Detach(t.Context(), request("1", nodeID)))
}

func (p *plugin) reconciler(cfg csi.Config) *reconcile.Reconciler[csi.Data] {
	executor, err := opexec.New(opexec.Config{MaxBackoff: 20 * time.Millisecond})
	require.NoError(p.t, err)
	attacher, err := attach.New(p.driver(cfg), attach.Config{Executor: executor})
	require.NoError(p.t, err)
	r, err := reconcile.New(attacher, reconcile.Config{VerifyPeriod: 20 * time.Millisecond})
	require.NoError(p.t, err)
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(p.t, r.Run(p.t.Context())) })
	p.t.Cleanup(running.Wait)
	return r
}

func awaitAttached(t *testing.T, r *reconcile.Reconciler[csi.Data], volume string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	metadata, err := r.Wait(ctx, volume, nodeID)
	require.NoError(t, err)
	require.Equal(t, "/dev/mock", metadata["device"])
}

func awaitCode(t *testing.T, r *reconcile.Reconciler[csi.Data], volume, node string, code codes.Code) {
	t.Helper()
	await(t, code.String(), func() bool {
		s, _ := r.Get(volume, node)
		return status.Code(s.Err) == code
	})
}

func TestReconcilerOnAFullNode(t *testing.T) {
	p := startPlugin(t, service.Config{AttachLimit: 1})
	_, err := p.driver(csi.Config{}).Attach(t.Context(), request("3", nodeID)) // left by somebody else
	require.NoError(t, err)
	r := p.reconciler(csi.Config{})
	r.MarkSynced()
	require.NoError(t, r.Want("first", request("1", nodeID)))
	awaitCode(t, r, "1", nodeID, codes.ResourceExhausted)
	require.True(t, p.published("3"))

	require.NoError(t, r.Want("owner", request("3", nodeID))) // which makes it ours to detach
	r.Release("owner")
	awaitAttached(t, r, "1")
	require.False(t, p.published("3"))

	require.NoError(t, r.Want("second", request("2", nodeID)))
	awaitCode(t, r, "2", nodeID, codes.ResourceExhausted)
	r.Release("first")
	awaitAttached(t, r, "2")
	require.False(t, p.published("1"))
	require.True(t, p.published("2"))
}

// The mock answers NotFound both to a publish and to an unpublish for a node that
// it does not know, so only FinalCodes frees the volume again.
func TestReconcilerMovesOffAnUnknownNode(t *testing.T) {
	p := startPlugin(t, service.Config{})
	r := p.reconciler(csi.Config{FinalCodes: []codes.Code{codes.NotFound}})
	r.MarkSynced()
	require.NoError(t, r.Want("pod", request("1", nodeID)))
	awaitAttached(t, r, "1")
	require.NoError(t, r.Want("pod", request("1", "unknown")))
	awaitCode(t, r, "1", "unknown", codes.NotFound)
	require.False(t, p.published("1"))
	require.NoError(t, r.Want("pod", request("1", nodeID)))
	awaitAttached(t, r, "1")
	require.True(t, p.published("1"))
}

func TestReconcilerNoticesAVolumeThatIsNoLongerListed(t *testing.T) {
	p := startPlugin(t, service.Config{})
	r := p.reconciler(csi.Config{})
	require.NoError(t, r.Want("pod", request("1", nodeID)))
	awaitAttached(t, r, "1")
	_, err := p.client.DeleteVolume(t.Context(), &spec.DeleteVolumeRequest{VolumeId: "1"})
	require.NoError(t, err)
	awaitCode(t, r, "1", nodeID, codes.NotFound)
}
