// Package manifest turns folders of v1.Pod manifests into the set of pods that
// should run.
package manifest

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podrig/podrig/contrib/kube"
	"github.com/podrig/podrig/pleg"
)

// Pod is a checked manifest with its defaults filled in. It is never modified.
type Pod struct {
	*v1.Pod `json:"pod"`
	File    string `json:"file"`
	Static  bool   `json:"static"`
}

// ID changes whenever the pod's definition does, and not with its formatting
// or its file's name.
func (p Pod) ID() pleg.PodID { return pleg.PodID(p.UID) }

// FullName is what no two running pods share.
func (p Pod) FullName() string { return p.Namespace + "/" + p.Name }

// Grace is the time between SIGTERM and SIGKILL.
func (p Pod) Grace() time.Duration {
	seconds := int64(v1.DefaultTerminationGracePeriodSeconds)
	if p.Spec.TerminationGracePeriodSeconds != nil {
		seconds = *p.Spec.TerminationGracePeriodSeconds
	}
	return time.Duration(seconds) * time.Second
}

// Parse reads one manifest, and refuses what the agent does not support.
func Parse(data []byte, static bool) (Pod, error) {
	pod, err := kube.DecodePod(data)
	if err != nil {
		return Pod{}, err
	}
	pod.Namespace = cmp.Or(pod.Namespace, v1.NamespaceDefault)
	pod.Spec.RestartPolicy = cmp.Or(pod.Spec.RestartPolicy, v1.RestartPolicyAlways)
	pod.Status = v1.PodStatus{}
	for _, check := range []func(*v1.Pod) error{checkSubset, validate, checkExpansion} {
		if err := check(pod); err != nil {
			return Pod{}, err
		}
	}
	canonical, err := json.Marshal(pod)
	if err != nil {
		return Pod{}, err
	}
	sum := sha256.Sum256(fmt.Appendf(canonical, "static=%t", static))
	if static && pod.UID != "" { // tells a rollout which install this is
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, kube.ConfigHashAnnotation, string(pod.UID))
	}
	pod.UID = types.UID(hex.EncodeToString(sum[:16]))
	return Pod{Pod: pod, Static: static}, nil
}
