package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/podrig/podrig/startupmonitor"
	"github.com/podrig/podrig/startupmonitor/staticpod"
)

// ConfigHashAnnotation is where a kubelet puts the UID of a static pod's manifest,
// on the pod and on its mirror. An agent that makes its own UIDs should too.
const ConfigHashAnnotation = "kubernetes.io/config.hash"

// PodsCheckerConfig tunes [NewPodsChecker]. Its zero value works.
type PodsCheckerConfig struct {
	// Namespace is the pod's. Default: "default".
	Namespace string
	// MaxRestarts makes a revision hopeless once a container that is not ready
	// has restarted that often. Default: no limit, since a control plane's
	// containers crash until what they depend on is up.
	MaxRestarts int
	// Transport carries the requests. For the kubelet's port 10250, set it to what
	// client-go's rest.TransportFor returns. Default: no proxy, and a new connection each time.
	Transport http.RoundTripper
}

// PodsChecker is a [startupmonitor.Checker] that finds a static pod in a v1.PodList.
//
// The pod's label names the revision, and its Ready condition is the readiness.
// Progress is the sandbox coming up, and each container starting, becoming ready
// or, for an init container, finishing, for the first time. A restart begins the
// stability window again. A pod that has ended, or has an invalid image name, is
// hopeless. One whose [ConfigHashAnnotation] is not the watched UID is left from an
// earlier install, and does not count.
//
// A list may have 128 MiB and 10,000 pods, a pod 16 MiB, and the status of the watched
// pod 256 KiB. Anything larger fails the check.
//
// Allow for the old pod's grace period in the timeout. A kubelet starts the new
// pod only after the old one has ended, and looks for that every 10 to 15 s.
type PodsChecker struct {
	url      string
	shownURL string // without the user, password and query, which may hold secrets
	name     string
	cfg      PodsCheckerConfig
}

// NewPodsChecker returns a checker of the list at podsURL, such as
// https://127.0.0.1:10250/pods. The name is the manifest's; the pod may be listed
// with the node's name after it, as a kubelet does.
func NewPodsChecker(podsURL, name string, cfg PodsCheckerConfig) (*PodsChecker, error) {
	u, err := url.Parse(podsURL)
	switch {
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "":
		return nil, errors.New("kube: the pods URL is not one like https://127.0.0.1:10250/pods or http://127.0.0.1:10255/pods")
	case name == "":
		return nil, errors.New("kube: NewPodsChecker needs the pod's name")
	case cfg.MaxRestarts < 0:
		return nil, fmt.Errorf("kube: PodsCheckerConfig.MaxRestarts is %d; it must not be negative", cfg.MaxRestarts)
	}
	cfg.Namespace = cmp.Or(cfg.Namespace, v1.NamespaceDefault)
	if cfg.Transport == nil {
		cfg.Transport = &http.Transport{DisableKeepAlives: true, MaxResponseHeaderBytes: 1 << 20}
	}
	return &PodsChecker{url: podsURL, shownURL: u.Scheme + "://" + u.Host + u.EscapedPath(), name: name, cfg: cfg}, nil
}

// Check implements [startupmonitor.Checker].
func (c *PodsChecker) Check(ctx context.Context, watched startupmonitor.Live) (startupmonitor.Status, error) {
	pods, err := c.list(ctx)
	if err != nil {
		return startupmonitor.Status{}, fmt.Errorf("kube: list pods: %w", err)
	}
	status := startupmonitor.Status{Reason: "PodNotFound", Message: fmt.Sprintf("pod %s/%s is not listed", c.cfg.Namespace, c.name)}
	for _, pod := range pods {
		if reason, how := notWatched(pod, watched); reason != "" {
			if status.Revision == 0 {
				status.Reason, status.Message = reason, fmt.Sprintf("pod %s/%s is still %s", c.cfg.Namespace, c.name, how)
			}
			continue
		}
		// Without ConfigHashAnnotation, a retry may be listed beside the attempt before it.
		if status.Revision == 0 || status.Hopeless {
			status = startupStatus(pod, c.cfg.MaxRestarts)
			status.Revision = watched.Revision
		}
	}
	return status, nil
}

// Find returns the watched install's pod as the node lists it, or nil if it is not listed.
func (c *PodsChecker) Find(ctx context.Context, watched startupmonitor.Live) (*v1.Pod, error) {
	pods, err := c.list(ctx)
	if err != nil {
		return nil, fmt.Errorf("kube: list pods: %w", err)
	}
	for _, pod := range pods {
		if reason, _ := notWatched(pod, watched); reason == "" {
			return pod, nil
		}
	}
	return nil, nil
}

// notWatched says how pod differs from the watched install, if it does.
func notWatched(pod *v1.Pod, watched startupmonitor.Live) (reason, how string) {
	label, uid := pod.Labels[staticpod.RevisionLabel], pod.Annotations[ConfigHashAnnotation]
	switch {
	case pod.DeletionTimestamp != nil:
		return "PodTerminating", "stopping"
	case label != strconv.Itoa(watched.Revision) || pod.Annotations[staticpod.FallbackForAnnotation] != "":
		return startupmonitor.ReasonWrongRevision, fmt.Sprintf("at revision %.63q", label)
	case uid != "" && watched.UID != "" && uid != watched.UID:
		return startupmonitor.ReasonNotReady, "that of an earlier install"
	case watched.UID == "" && watched.Install != "" && strings.Contains(uid, "-"):
		// An edit has removed the manifest's UUID. The hash that a kubelet then uses has no dash.
		return startupmonitor.ReasonNotReady, "that of an earlier install"
	}
	return "", ""
}

func (c *PodsChecker) matches(pod *listedPod) bool {
	meta := pod.Metadata
	return cmp.Or(meta.Namespace, v1.NamespaceDefault) == c.cfg.Namespace &&
		(meta.Name == c.name || meta.Name == c.name+"-"+pod.Spec.NodeName)
}

// list returns the listed pods that have the name.
func (c *PodsChecker) list(ctx context.Context) ([]*v1.Pod, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, c.url, nil)
	if err != nil {
		return nil, err
	}
	client := http.Client{
		Transport:     c.cfg.Transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	resp, err := client.Do(req)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		failure.URL = c.shownURL
	}
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	answer := fmt.Sprint(resp.StatusCode, " ", http.StatusText(resp.StatusCode)) // resp.Status is the server's own text
	switch resp.StatusCode {
	case http.StatusOK:
	case http.StatusUnauthorized:
		return nil, fmt.Errorf("%s answered %s: it got no token or client certificate that it accepts", c.shownURL, answer)
	case http.StatusForbidden:
		return nil, fmt.Errorf("%s answered %s: the user may not get nodes/pods or nodes/proxy", c.shownURL, answer)
	default:
		return nil, fmt.Errorf("%s answered %s", c.shownURL, answer)
	}
	pods, err := decodePodList(resp.Body, c.matches)
	if err != nil {
		return nil, fmt.Errorf("%s did not answer with a usable PodList: %w", c.shownURL, err)
	}
	return pods, nil
}
