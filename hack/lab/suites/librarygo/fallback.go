//go:build suite

package startupmonitor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/podrig/podrig/contrib/kube"
	ours "github.com/podrig/podrig/startupmonitor"
	"github.com/podrig/podrig/startupmonitor/staticpod"
)

// staticPodFallback copies what the test's fake filesystem shows into a real folder, runs
// a Store there, and shows the fake what the Store wrote.
type staticPodFallback struct {
	io                                                fakeFS
	revision                                          int
	targetName, staticPodResourcesPath, manifestsPath string
}

type fakeFS interface {
	ReadDir(name string) ([]fs.DirEntry, error)
	Stat(name string) (fs.FileInfo, error)
	ReadFile(name string) ([]byte, error)
	WriteFile(name string, data []byte, perm fs.FileMode) error
	Symlink(target, name string) error
}

func newStaticPodFallback() *staticPodFallback { return &staticPodFallback{} }

func (f *staticPodFallback) findPreviousRevision() (revision int, found bool, err error) {
	revision, err = f.copyRevisions(usableManifest("any")).store.FallbackTarget(context.Background(), f.revision)
	if errors.Is(err, ours.ErrNoFallback) {
		return 0, false, nil
	}
	return revision, err == nil, err
}

func (f *staticPodFallback) createLastKnowGoodRevisionFor(revision int) error {
	t := newTree(f.targetName)
	if err := t.store.Promote(context.Background(), t.install(revision)); err != nil {
		return err
	}
	target := must(os.Readlink(filepath.Join(t.layout.ResourceDir, f.linkName())))
	return f.io.Symlink(filepath.Join(f.staticPodResourcesPath, target), filepath.Join(f.staticPodResourcesPath, f.linkName()))
}

func (f *staticPodFallback) fallbackToPreviousRevision(reason, message string) error {
	link := filepath.Join(f.staticPodResourcesPath, f.linkName())
	manifest := must(f.io.ReadFile(link))
	t := f.copyRevisions(manifest)
	if _, err := f.io.Stat(link); err == nil {
		write(t.storedPath(1), manifest)
		must(0, os.Symlink(t.storedPath(1), filepath.Join(t.layout.ResourceDir, f.linkName())))
	}
	if _, err := t.store.FallBack(context.Background(), t.install(f.revision), reason, message); err != nil {
		return err
	}
	return f.io.WriteFile(filepath.Join(f.manifestsPath, f.targetName+"-pod.yaml"), must(os.ReadFile(t.layout.LivePath())), 0o644)
}

func (f *staticPodFallback) linkName() string { return f.targetName + "-last-known-good" }

// copyRevisions puts manifest into every folder, so that the Store alone tells them apart.
func (f *staticPodFallback) copyRevisions(manifest []byte) *tree {
	t := newTree(f.targetName)
	for _, entry := range must(f.io.ReadDir(f.staticPodResourcesPath)) {
		path := filepath.Join(t.layout.ResourceDir, entry.Name())
		if entry.IsDir() {
			path = filepath.Join(path, f.targetName+"-pod.yaml")
		}
		write(path, manifest)
	}
	return t
}

// tree is a Store in a new folder. That is below the working folder, which the runner removes.
type tree struct {
	layout staticpod.Layout
	store  *staticpod.Store
}

func newTree(target string) *tree {
	dir := must(filepath.Abs(must(os.MkdirTemp(".", "tree"))))
	layout := staticpod.Layout{TargetName: target, ManifestsDir: filepath.Join(dir, "manifests"), ResourceDir: filepath.Join(dir, "resources")}
	return &tree{layout, must(staticpod.New(layout, kube.Codec{}, staticpod.Config{NoSync: true}))}
}

func (t *tree) storedPath(revision int) string {
	return filepath.Join(t.layout.ResourceDir, fmt.Sprintf("%[1]s-pod-%[2]d/%[1]s-pod.yaml", t.layout.TargetName, revision))
}

func (t *tree) install(revision int) ours.Live {
	must(0, t.store.InstallAs(context.Background(), revision, usableManifest("new")))
	return must(t.store.Live(context.Background()))
}

func usableManifest(image string) []byte {
	return fmt.Appendf(nil, "apiVersion: v1\nkind: Pod\nmetadata: {name: target}\nspec: {containers: [{name: main, image: %s}]}", image)
}

func write(path string, content []byte) {
	must(0, os.MkdirAll(filepath.Dir(path), 0o700))
	must(0, os.WriteFile(path, content, 0o600))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
