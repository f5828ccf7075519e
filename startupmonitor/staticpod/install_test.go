//go:build unix

package staticpod_test

import (
	"maps"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	sm "github.com/podrig/podrig/startupmonitor"
	"github.com/podrig/podrig/startupmonitor/startupmonitortest"
	"github.com/podrig/podrig/startupmonitor/staticpod"
)

// lossyCodec changes the metadata before it writes it.
type lossyCodec struct {
	startupmonitortest.JSONCodec
	change func(old staticpod.Metadata, meta *staticpod.Metadata)
}

func (c lossyCodec) WithMetadata(manifest []byte, meta staticpod.Metadata) ([]byte, error) {
	old, _ := c.Metadata(manifest)
	c.change(old, &meta)
	return c.JSONCodec.WithMetadata(manifest, meta)
}

func TestACodecThatDropsMetadataInstallsNothing(t *testing.T) {
	type meta = staticpod.Metadata
	for _, tc := range []struct {
		want   string
		change func(old meta, m *meta)
	}{
		{"labels", func(old meta, m *meta) { *m = old }},
		{"UID", func(_ meta, m *meta) { m.UID = "" }},
		{"annotations", func(_ meta, m *meta) { m.Annotations = nil }},
		{"annotations", func(old meta, m *meta) { maps.Copy(m.Annotations, old.Annotations) }},
	} {
		dir := t.TempDir()
		store, err := staticpod.New(layoutIn(dir), lossyCodec{change: tc.change}, staticpod.Config{})
		require.NoError(t, err)
		_, err = store.Install(t.Context(), startupmonitortest.Manifest("a"))
		require.ErrorContains(t, err, "Codec does not read back the "+tc.want)
		require.NoDirExists(t, filepath.Join(dir, "manifests"))
	}
}

func TestFaultyUserCodeDoesNotEndTheProcess(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, stateFile, "damaged")
	hooks := staticpod.Hooks{OnDamagedState: func(string, error) { panic("boom") }}
	require.Equal(t, 1, install(t, openWith(t, dir, staticpod.Config{Hooks: hooks}), "a"))
}

func refuse(t *testing.T, store *staticpod.Store, revision int) {
	require.NoError(t, store.SetRecord(t.Context(), revision, sm.Record{Attempts: 3, Failed: true, Refused: true}))
}

func TestRefusedContentStaysRefusedUntilCleared(t *testing.T) {
	store := open(t, t.TempDir())
	refuse(t, store, install(t, store, "bad"))
	pass(t, store, install(t, store, "good"))
	removed, err := store.Prune(t.Context(), 1)
	require.NoError(t, err)
	require.Empty(t, removed)

	before := store.Snapshot()
	revision, err := store.Install(t.Context(), append([]byte("\r\n"), startupmonitortest.Manifest("bad")...))
	require.ErrorIs(t, err, sm.ErrRefused)
	require.Equal(t, 1, revision)
	require.ErrorIs(t, store.InstallAs(t.Context(), 9, startupmonitortest.Manifest("bad")), sm.ErrRefused)
	require.Equal(t, before, store.Snapshot())

	require.NoError(t, store.Clear(t.Context(), 1))
	require.Equal(t, 3, install(t, store, "bad"))
}

func TestPlaceholders(t *testing.T) {
	const template = "/app-pod-REVISION on NODE_NAME, $NODE_NODE_ENVVAR_NAME_IP"
	dir := t.TempDir()
	install(t, open(t, dir), template)
	require.Contains(t, string(read(t, dir, liveFile)), template, "only on request")

	store := openWith(t, dir, staticpod.Config{Placeholders: true, NodeName: "cp-1.example"})
	require.Equal(t, 2, install(t, store, template))
	require.Contains(t, string(read(t, dir, liveFile)), "/app-pod-2 on cp-1.example, $NODE_cp_1_example_IP")
	require.Equal(t, 2, install(t, store, template), "the same template is the same revision")

	refuse(t, store, 2)
	install(t, store, "other")
	_, err := store.Install(t.Context(), startupmonitortest.Manifest(template))
	require.ErrorIs(t, err, sm.ErrRefused)
	require.NoError(t, store.InstallAs(t.Context(), 7, startupmonitortest.Manifest(template)), "its folder may hold a mended configuration")
	require.Contains(t, string(read(t, dir, liveFile)), "/app-pod-7 ")

	for want, tc := range map[string]struct{ text, node string }{
		"no node name": {"NODE_NAME", ""},
		"letters":      {"NODE_NAME", `a", "hostPID": true`},
		"UTF-8":        {"\xff\xfeR\x00E\x00", "a"},
	} {
		_, err := staticpod.ExpandPlaceholders([]byte(tc.text), 1, tc.node)
		require.ErrorContains(t, err, want)
	}
}
