//go:build unix

package staticpod_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	sm "github.com/podrig/podrig/startupmonitor"
	"github.com/podrig/podrig/startupmonitor/startupmonitortest"
	"github.com/podrig/podrig/startupmonitor/staticpod"
)

// copies returns the manifests that were set aside.
func copies(t *testing.T, dir string) (contents []string) {
	paths, err := filepath.Glob(filepath.Join(dir, "resources/app-pod.yaml.replaced-*"))
	require.NoError(t, err)
	for _, path := range paths {
		contents = append(contents, string(read(t, "", path)))
	}
	return contents
}

func TestAManifestWrittenByHandIsStoredAsItIs(t *testing.T) {
	dir := t.TempDir()
	byHand := "\n  " + string(startupmonitortest.Manifest("by hand")) + "\n"
	write(t, dir, liveFile, byHand)
	install(t, open(t, dir), "next")
	require.Equal(t, byHand, string(read(t, dir, "resources/app-pod-0/app-pod.yaml")))
}

func TestAStoredManifestWithATypoIsKept(t *testing.T) {
	for _, folder := range []string{"app-pod-1", "app-pod-2"} { // the live revision's, and the next one's
		dir := t.TempDir()
		store := open(t, dir)
		install(t, store, "a")
		write(t, dir, "resources/"+folder+"/app-pod.yaml", "{typo")
		install(t, store, "b")
		require.Equal(t, []string{"{typo"}, copies(t, dir), folder)
	}
}

// edit changes the live manifest's image, and gives it that UID.
func edit(t *testing.T, dir, from, to, uid string) {
	old := open(t, dir).Snapshot().Live.UID
	write(t, dir, liveFile, strings.NewReplacer(from, to, `"uid":"`+old+`"`, `"uid":"`+uid+`"`).Replace(string(read(t, dir, liveFile))))
}

func TestAnEditWithNoUIDIsPromotedInPlaceOfTheStoredOne(t *testing.T) {
	dir := t.TempDir()
	store := open(t, dir)
	install(t, store, "broken")
	broken := string(read(t, dir, "resources/app-pod-1/app-pod.yaml"))
	edit(t, dir, "broken", "mended", "")
	require.Equal(t, sm.OutcomePromoted, pass(t, store, 1).Outcome)

	requireFallsBack(t, store, install(t, store, "next"), 1)
	require.Contains(t, string(read(t, dir, liveFile)), "mended")
	require.Equal(t, []string{broken}, copies(t, dir))
}

func TestAnEditThatHasAUIDIsNotPromoted(t *testing.T) {
	for name, before := range map[string]func(dir string){
		"our uid":                 func(string) {},
		"that of an earlier edit": func(dir string) { edit(t, dir, "image-1", "image-1b", "by-hand") },
	} {
		dir := t.TempDir()
		store := open(t, dir)
		require.Equal(t, sm.OutcomePromoted, pass(t, store, install(t, store, "image-1")).Outcome)
		before(dir)

		edit(t, dir, "image-1", "never-ran", store.Snapshot().Live.UID)
		require.Equal(t, sm.OutcomeSuperseded, pass(t, store, 1).Outcome, name)
		require.Contains(t, string(read(t, dir, linkFile)), "image-1", name)
		require.Contains(t, string(read(t, dir, liveFile)), "never-ran", name)
	}
}

func TestInstallingAnEditOfOnlyTheUIDHasItPromoted(t *testing.T) {
	dir := t.TempDir()
	store := open(t, dir)
	install(t, store, "image-1")
	edit(t, dir, "image-1", "image-1", "by-hand")
	require.Equal(t, sm.OutcomeSuperseded, pass(t, store, 1).Outcome)
	require.Equal(t, sm.OutcomePromoted, pass(t, store, install(t, store, "image-1")).Outcome)
}

func TestASecondEditIsNotJudgedByTheFirstOnesPod(t *testing.T) {
	for _, second := range []string{"second-edit", "image-1"} { // the last undoes the first
		dir := t.TempDir()
		store := open(t, dir)
		install(t, store, "image-1")
		edit(t, dir, "image-1", "first-edit", "by-hand")
		beginWatch(t, store)

		edit(t, dir, "first-edit", second, "by-hand")
		require.Equal(t, sm.OutcomeSuperseded, pass(t, store, 1).Outcome, second)
		require.NoFileExists(t, filepath.Join(dir, linkFile))

		require.Equal(t, sm.OutcomePromoted, pass(t, store, install(t, store, "installed")).Outcome)
	}
}

// beginWatch does what a monitor does that is stopped before its verdict.
func beginWatch(t *testing.T, store *staticpod.Store) {
	live := store.Snapshot().Live
	require.NoError(t, store.SetRecord(t.Context(), live.Revision, sm.Record{Attempts: 1, Install: live.Install}))
}

func TestAnEditThatKeepsAnotherInstallersUIDIsNotPromoted(t *testing.T) {
	dir := t.TempDir()
	store := open(t, dir)
	install(t, store, "image-1")
	stamp := func(image, uid string) string {
		meta := staticpod.Metadata{UID: uid, Labels: map[string]string{staticpod.RevisionLabel: "2"}}
		manifest, err := startupmonitortest.JSONCodec{}.WithMetadata(startupmonitortest.Manifest(image), meta)
		require.NoError(t, err)
		return string(manifest)
	}
	write(t, dir, "resources/app-pod-2/app-pod.yaml", stamp("image-2", ""))
	write(t, dir, liveFile, stamp("never-ran", "theirs"))
	require.Equal(t, sm.OutcomeSuperseded, pass(t, store, 2).Outcome)
}

func TestTheLatestManifestWrittenByHandComesBack(t *testing.T) {
	dir := t.TempDir()
	store := open(t, dir)
	for _, image := range []string{"first", "second"} {
		write(t, dir, liveFile, string(startupmonitortest.Manifest(image)))
		requireFallsBack(t, store, install(t, store, "broken"), 0)
		require.Contains(t, string(read(t, dir, liveFile)), image)
	}
	require.Equal(t, []string{string(startupmonitortest.Manifest("first"))}, copies(t, dir))
}

func TestAManifestThatTheCodecCannotReadComesBack(t *testing.T) {
	dir := t.TempDir()
	store := open(t, dir)
	for _, byHand := range []string{"kind: Pod\r\nkind: Pod\r\n", "kind: Pod # edited since\n"} {
		write(t, dir, liveFile, byHand)
		revision := install(t, store, "broken")
		write(t, dir, "manifests/app-startup-monitor-pod.yaml", "{}")
		requireFallsBack(t, store, revision, 0)
		require.Equal(t, byHand, string(read(t, dir, liveFile)))
		require.NoFileExists(t, filepath.Join(dir, "manifests/app-startup-monitor-pod.yaml"))
		requireFallsBack(t, store, revision, 0) // a monitor that runs again
	}
	require.Equal(t, []string{"kind: Pod\r\nkind: Pod\r\n"}, copies(t, dir))
}

func TestAPromotedRevisionDoesNotFailForWantOfAManifest(t *testing.T) {
	dir := t.TempDir()
	store := open(t, dir)
	install(t, store, "old")
	checker := new(startupmonitortest.Checker)
	checker.Script(install(t, store, "new"), startupmonitortest.Step{Status: sm.Status{Ready: true}})
	monitor, err := sm.New(store, checker, sm.Config{Revision: 2, NoStabilityWindow: true, PollPeriod: 1})
	require.NoError(t, err)
	result, err := monitor.Run(t.Context())
	require.NoError(t, err)
	require.Equal(t, sm.OutcomePromoted, result.Outcome)

	require.NoError(t, os.Remove(filepath.Join(dir, liveFile)))
	result, err = monitor.Run(t.Context())
	require.NoError(t, err)
	require.Equal(t, sm.OutcomeSuperseded, result.Outcome)
	require.NoFileExists(t, filepath.Join(dir, liveFile))
}
