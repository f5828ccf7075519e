//go:build unix

package rollout

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/podrig/podrig/contrib/kube"
	"github.com/podrig/podrig/startupmonitor"
	"github.com/podrig/podrig/startupmonitor/staticpod"
)

// checkNoRival looks for another file that defines the pod. The node would run
// only one of the two, and the rollout could wait out its timeout for nothing.
func (c *command) checkNoRival(namespace, name string) error {
	namespace = cmp.Or(namespace, v1.NamespaceDefault)
	live := filepath.Base(c.layout.LivePath())
	entries, _ := os.ReadDir(c.layout.ManifestsDir) // the install makes it, or says why not
	for _, entry := range entries {
		if entry.Name() == live || strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		path := filepath.Join(c.layout.ManifestsDir, entry.Name())
		if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() { // a node follows links
			continue
		}
		data, _ := readManifest(path) // what cannot be read defines nothing
		if ns, n, err := (kube.Codec{}).PodName(data); err == nil && n == name && cmp.Or(ns, v1.NamespaceDefault) == namespace {
			return fmt.Errorf("%s already defines pod %s/%s; move it out of that folder, or rename it to %s to have it as a fallback", path, namespace, name, live)
		}
	}
	return nil
}

// checkers returns the checker of the node's pods, and the one to watch with.
func (c *command) checkers(namespace, name string) (pods *kube.PodsChecker, all startupmonitor.Checker, err error) {
	pods, err = kube.NewPodsChecker(c.podsURL, name, kube.PodsCheckerConfig{Namespace: namespace, MaxRestarts: c.maxRestarts, Transport: c.transport})
	if err != nil || c.readyURL == "" {
		return pods, pods, err
	}
	ready, err := startupmonitor.NewHTTPChecker(c.readyURL, startupmonitor.HTTPCheckerConfig{})
	if err != nil {
		return nil, nil, err
	}
	return pods, startupmonitor.All(pods, ready), nil
}

// checkCanSee lets an unfinished rollout of this manifest go on even if the pods cannot
// be listed. Its revision may be the cause, and then only the watch can mend that.
func (c *command) checkCanSee(ctx context.Context, pods startupmonitor.Checker, template []byte) error {
	if c.noPreflight {
		return nil
	}
	err := c.preflight(ctx, pods)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("%w; nothing was installed, and the same command carries on", ctx.Err())
	case c.isUnfinished(template):
		c.warn("resuming the rollout, although the node's pods cannot be listed: %v", err)
		return nil
	}
	return fmt.Errorf("nothing was installed, since the node's pods cannot be listed: %w\n%s. --no-preflight skips this check", err, c.advice(err))
}

// isUnfinished reports whether the manifest is live, and has not been promoted.
func (c *command) isUnfinished(template []byte) bool {
	now := c.store.Snapshot()
	live := now.Live
	if live.Revision == 0 || live.FallbackFor != 0 || live.Revision == now.LastKnownGood || cmp.Or(c.monitor.Revision, live.Revision) != live.Revision {
		return false
	}
	manifest, err := c.expand(template, live.Revision)
	if err != nil {
		return false
	}
	meta, err := kube.Codec{}.Metadata(manifest)
	if err != nil {
		return false
	}
	labels := map[string]string{}
	maps.Copy(labels, meta.Labels)
	labels[staticpod.RevisionLabel] = strconv.Itoa(live.Revision)
	want, wantErr := kube.Codec{}.WithMetadata(manifest, staticpod.Metadata{UID: live.UID, Labels: labels, Annotations: meta.Annotations})
	got, gotErr := readManifest(c.layout.LivePath())
	return wantErr == nil && gotErr == nil && bytes.Equal(got, want)
}
