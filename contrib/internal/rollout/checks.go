package rollout

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/podrig/podrig/contrib/kube"
	"github.com/podrig/podrig/startupmonitor"
)

// checkNoRival looks for another file that defines the pod. The node would run
// only one of the two, and the rollout could wait out its timeout for nothing.
func (c *command) checkNoRival(namespace, name string) error {
	namespace = cmp.Or(namespace, v1.NamespaceDefault)
	live := filepath.Base(c.layout.LivePath())
	entries, _ := os.ReadDir(c.layout.ManifestsDir) // the install makes it, or says why not
	for _, entry := range entries {
		if entry.Name() == live || strings.HasPrefix(entry.Name(), ".") || !entry.Type().IsRegular() {
			continue
		}
		path := filepath.Join(c.layout.ManifestsDir, entry.Name())
		data, _ := readManifest(path) // what cannot be read defines nothing
		if ns, n, err := (kube.Codec{}).PodName(data); err == nil && n == name && cmp.Or(ns, v1.NamespaceDefault) == namespace {
			return fmt.Errorf("%s already defines pod %s/%s; move it out of that folder, or rename it to %s to have it as a fallback", path, namespace, name, live)
		}
	}
	return nil
}

func (c *command) checker(namespace, name string) (startupmonitor.Checker, error) {
	pods, err := kube.NewPodsChecker(c.podsURL, name, kube.PodsCheckerConfig{Namespace: namespace, MaxRestarts: c.maxRestarts})
	if err != nil {
		return nil, err
	}
	if c.readyURL == "" {
		return pods, nil
	}
	ready, err := startupmonitor.NewHTTPChecker(c.readyURL, startupmonitor.HTTPCheckerConfig{})
	if err != nil {
		return nil, err
	}
	return startupmonitor.All(pods, ready), nil
}
