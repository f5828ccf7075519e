package kube

import (
	"errors"
	"fmt"
	"maps"
	"runtime"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/pleg/podrun"
)

// Node is the node that pods are converted for. [NodeOf] fills it in.
type Node struct {
	// Name becomes each pod's spec.nodeName.
	Name string
	// Labels have to match a pod's nodeSelector and its required node affinity. The labels
	// kubernetes.io/os, kubernetes.io/arch and kubernetes.io/hostname need not be given.
	Labels map[string]string
	// HostIPs are the node's addresses, for the status. Without them no pod has a hostIP, and one
	// on the host's network has no podIP either.
	HostIPs []string
	// Runtime is the runtime's Name, for container IDs of the form that tools expect: containerd://ID.
	Runtime string
	// CheckPod is the runtime's, so that one refusal also names what the runtime
	// cannot do. Without it, the Runner refuses that in a second step.
	CheckPod func(*v1.Pod) field.ErrorList
}

// NodeOf returns the node with that name, with all that its runtime knows of it.
func NodeOf(name string, runtime Runtime) Node {
	return Node{Name: name, HostIPs: runtime.HostIPs(), Runtime: runtime.Name(), CheckPod: runtime.CheckPod}
}

// Update gives r a pod as an API server has it. Only a change of its spec, labels, annotations or
// readiness gates is a change. A pod that is being deleted is stopped within its deletion's grace
// period, and one whose status says that it has finished is never started.
//
// An error says why the pod cannot run here. If it runs already, it then stays as it is.
func (n Node) Update(r *podrun.Runner[Spec], pod *v1.Pod) error {
	if endIfOver(r, pod) {
		return nil
	}
	converted, refusal := n.Convert(pod, eviction.SourceAPI)
	if err := r.Update(converted); refusal == nil {
		return err
	}
	return refusal
}

// Replace is [Node.Update] for each of pods, and ends every other pod. The error names the pods
// that cannot run here; the others take effect. No pod is static: for that, see [Node.Convert].
func (n Node) Replace(r *podrun.Runner[Spec], pods []v1.Pod) error {
	var wanted []podrun.Pod[Spec]
	var refusals []error
	for i := range pods {
		if !endIfOver(r, &pods[i]) {
			converted, refusal := n.Convert(&pods[i], eviction.SourceAPI)
			wanted, refusals = append(wanted, converted), append(refusals, refusal)
		}
	}
	if err := r.Replace(wanted...); errors.Join(refusals...) == nil {
		return err
	}
	// Of a pod that Convert refused, the Runner says only that it is empty.
	for i, pod := range wanted {
		if refusals[i] == nil {
			refusals[i] = r.Validate(pod)
		}
	}
	return errors.Join(refusals...)
}

// endIfOver deletes a pod that the control plane no longer wants to run.
func endIfOver(r *podrun.Runner[Spec], pod *v1.Pod) bool {
	id := PodID(pod)
	// A pod that finished here stays until it is deleted, for its logs.
	here, _ := r.Status(id)
	endedElsewhere := (pod.Status.Phase == v1.PodSucceeded || pod.Status.Phase == v1.PodFailed) && !here.Phase.Final()
	switch {
	case pod.DeletionTimestamp != nil && pod.DeletionGracePeriodSeconds != nil:
		r.DeleteWithin(id, seconds(*pod.DeletionGracePeriodSeconds))
	case pod.DeletionTimestamp != nil, endedElsewhere:
		r.Delete(id)
	default:
		return false
	}
	return true
}

func seconds(n int64) time.Duration { return time.Duration(min(max(n, 0), 1<<31)) * time.Second }

// checkPlacement refuses a pod that is meant for another kind of node.
func (n Node) checkPlacement(f *faults, pod *v1.Pod) {
	node := &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: pod.Spec.NodeName, Labels: map[string]string{
		v1.LabelOSStable: runtime.GOOS, v1.LabelArchStable: runtime.GOARCH, v1.LabelHostname: pod.Spec.NodeName,
	}}}
	maps.Copy(node.Labels, n.Labels)
	at := field.NewPath("spec")
	f.forbid(at.Child("os", "name"), pod.Spec.OS != nil && string(pod.Spec.OS.Name) != runtime.GOOS, "this node runs "+runtime.GOOS)
	for _, key := range sortedKeys(pod.Spec.NodeSelector) {
		value, labelled := node.Labels[key]
		f.forbid(at.Child("nodeSelector").Key(key), !labelled, "this node has no such label")
		f.forbid(at.Child("nodeSelector").Key(key), labelled && value != pod.Spec.NodeSelector[key], fmt.Sprintf("this node has %q", value))
	}
	matches, err := nodeaffinity.GetRequiredNodeAffinity(&v1.Pod{Spec: v1.PodSpec{Affinity: pod.Spec.Affinity}}).Match(node)
	why := "this node does not match it"
	if err != nil {
		why = fmt.Sprintf("%.500s", err.Error())
	}
	f.forbid(at.Child("affinity", "nodeAffinity"), !matches, why)
}
