package rollout

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/podrig/podrig/contrib/kube"
	"github.com/podrig/podrig/startupmonitor"
)

// checkNoRival looks for another file that defines the pod. The node would run
// only one of the two, and the rollout could wait out its timeout for nothing.
func (c *command) checkNoRival(namespace, name string) error {
	namespace = cmp.Or(namespace, v1.NamespaceDefault)
	live := c.layout.TargetName + "-pod.yaml"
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

// podsChecker does not judge a retry by the pod of the attempt before, which has
// the same revision and is listed until the node notices the install.
type podsChecker struct {
	startupmonitor.Checker
	failedUID string
}

func (c *command) podsChecker(namespace, name string) (*podsChecker, error) {
	pods, err := kube.NewPodsChecker(c.podsURL, name, kube.PodsCheckerConfig{Namespace: namespace, MaxRestarts: c.maxRestarts})
	return &podsChecker{Checker: pods}, err
}

// noteFailedPod comes before the install.
func (p *podsChecker) noteFailedPod(ctx context.Context, store startupmonitor.Store) error {
	live, err := store.Live(ctx)
	if err != nil {
		return err
	}
	revision := cmp.Or(live.FallbackFor, live.Revision)
	record, err := store.Record(ctx, revision)
	if err != nil {
		return err
	}
	if resuming := live.FallbackFor == 0 && (record.Install != live.Install || record.Verdict == ""); resuming || !record.Failed {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	status, _ := p.Checker.Check(ctx, revision) // the watch reports a node that does not answer
	p.failedUID = podUID(status)
	return nil
}

func (p *podsChecker) Check(ctx context.Context, revision int) (startupmonitor.Status, error) {
	status, err := p.Checker.Check(ctx, revision)
	if p.failedUID != "" && podUID(status) == p.failedUID {
		return startupmonitor.Status{Reason: startupmonitor.ReasonNotReady, Message: "the pod of the last attempt is still listed"}, err
	}
	return status, err
}

func podUID(status startupmonitor.Status) string {
	uid, _, _ := strings.Cut(status.Instance, " ")
	return uid
}

func (c *command) withReadyURL(pods startupmonitor.Checker) (startupmonitor.Checker, error) {
	if c.readyURL == "" {
		return pods, nil
	}
	ready, err := startupmonitor.NewHTTPChecker(c.readyURL, startupmonitor.HTTPConfig{})
	if err != nil {
		return nil, err
	}
	return startupmonitor.All(pods, ready), nil
}
