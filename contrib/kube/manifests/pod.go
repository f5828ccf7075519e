package manifests

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podrig/podrig/contrib/kube"
	"github.com/podrig/podrig/eviction"
)

// Pod is a manifest, with its namespace, restart policy and UID filled in. Do not modify it.
// A static manifest's own UID is in the annotation [kube.ConfigHashAnnotation].
type Pod struct {
	*v1.Pod `json:"pod"`
	File    string `json:"file"`
	Static  bool   `json:"static"`
}

// Source says whether the pod may be evicted.
func (p Pod) Source() eviction.Source {
	if p.Static {
		return eviction.SourceStatic
	}
	return eviction.SourceAPI
}

// fullName is what no two running pods share.
func (p Pod) fullName() string { return p.Namespace + "/" + p.Name }

func (w *Watcher) parse(data []byte, static bool) (*v1.Pod, error) {
	pod, err := kube.DecodePod(data)
	if err != nil {
		return nil, err
	}
	pod.Namespace = cmp.Or(pod.Namespace, v1.NamespaceDefault)
	pod.Spec.RestartPolicy = cmp.Or(pod.Spec.RestartPolicy, v1.RestartPolicyAlways)

	// Running pods have these UIDs, so the hash must never change. An earlier release
	// hashed the API server's fields too, and a pod that it started keeps its UID.
	meaning := *pod
	meaning.Status = v1.PodStatus{}
	uid, err := hash(&meaning, static)
	if err == nil && !w.inUse[uid] {
		meaning.ResourceVersion, meaning.Generation, meaning.ManagedFields = "", 0, nil
		uid, err = hash(&meaning, static)
	}
	if err != nil {
		return nil, err
	}
	if static && pod.UID != "" { // tells a rollout which install this is
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, kube.ConfigHashAnnotation, string(pod.UID))
	}
	pod.UID = uid
	if w.cfg.Check != nil {
		err = w.cfg.Check(pod)
	}
	return pod, err
}

func hash(pod *v1.Pod, static bool) (types.UID, error) {
	canonical, err := json.Marshal(pod)
	sum := sha256.Sum256(fmt.Appendf(canonical, "static=%t", static))
	return types.UID(hex.EncodeToString(sum[:16])), err
}
