package kube

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A v1.Pod takes over a kilobyte however short its text is, so a list is read one pod
// at a time, and only the pods that matter are decoded.
const (
	maxPodListSize   = 128 << 20
	maxListedPods    = 10_000
	maxListedPodSize = 16 << 20
	maxPodStatusSize = 256 << 10
	maxPodsOfOneName = 16
)

// listedPod is what tells whether a pod matters, with the rest still as text.
type listedPod struct {
	Metadata struct {
		Name, Namespace          string
		DeletionTimestamp        *metav1.Time
		UID, Labels, Annotations json.RawMessage
	}
	Spec   struct{ NodeName string }
	Status json.RawMessage
}

func (p *listedPod) decode() (*v1.Pod, error) {
	if len(p.Status) > maxPodStatusSize {
		return nil, fmt.Errorf("the pod's status is larger than the limit of %d KiB", maxPodStatusSize>>10)
	}
	pod := new(v1.Pod)
	pod.DeletionTimestamp = p.Metadata.DeletionTimestamp
	return pod, errors.Join(
		decodeIfPresent(p.Metadata.UID, &pod.UID),
		decodeIfPresent(p.Metadata.Labels, &pod.Labels),
		decodeIfPresent(p.Metadata.Annotations, &pod.Annotations),
		decodeIfPresent(p.Status, &pod.Status),
	)
}

func decodeIfPresent[T any](text json.RawMessage, into *T) error {
	if text == nil {
		return nil
	}
	return json.Unmarshal(text, into)
}

// podListReader limits both the whole list and each value in it.
type podListReader struct {
	body    io.Reader
	read    int64
	decoder *json.Decoder
}

func (r *podListReader) Read(p []byte) (int, error) {
	switch {
	case r.read > maxPodListSize:
		return 0, fmt.Errorf("it is larger than the limit of %d MiB", maxPodListSize>>20)
	case r.read-r.decoder.InputOffset() > maxListedPodSize:
		return 0, fmt.Errorf("one of its entries is larger than the limit of %d MiB", maxListedPodSize>>20)
	}
	n, err := r.body.Read(p[:min(len(p), 64<<10)])
	r.read += int64(n)
	return n, err
}

// decodePodList returns the pods that match, with only their UID, labels, annotations,
// time of deletion and status. It refuses other JSON, which would pass for a node with no pods.
func decodePodList(body io.Reader, match func(*listedPod) bool) (pods []*v1.Pod, err error) {
	r := &podListReader{body: body}
	r.decoder = json.NewDecoder(r)
	if first, err := r.decoder.Token(); err != nil || first != json.Delim('{') {
		return nil, cmp.Or(err, errors.New("it is not a JSON object"))
	}
	isList := false
	for r.decoder.More() {
		key, err := r.decoder.Token()
		if err != nil {
			return nil, err
		}
		var value json.RawMessage
		if key == "items" {
			pods, err = decodeListedPods(r.decoder, match)
		} else {
			err = r.decoder.Decode(&value)
		}
		if err != nil {
			return nil, err
		}
		isList = isList || key == "items" || key == "kind" && string(value) == `"PodList"`
	}
	if _, err := r.decoder.Token(); err != nil {
		return nil, err
	}
	if !isList {
		return nil, errors.New("it has no items")
	}
	return pods, nil
}

func decodeListedPods(decoder *json.Decoder, match func(*listedPod) bool) (pods []*v1.Pod, err error) {
	first, err := decoder.Token()
	if err != nil || first == nil {
		return nil, err
	}
	if first != json.Delim('[') {
		return nil, errors.New("its items are not an array")
	}
	for count := 0; decoder.More(); count++ {
		if count == maxListedPods {
			return nil, fmt.Errorf("it has more than the limit of %d pods", maxListedPods)
		}
		var listed listedPod
		if err := decoder.Decode(&listed); err != nil {
			return nil, err
		}
		if !match(&listed) {
			continue
		}
		if len(pods) == maxPodsOfOneName {
			return nil, fmt.Errorf("it lists the pod more than %d times", maxPodsOfOneName)
		}
		pod, err := listed.decode()
		if err != nil {
			return nil, err
		}
		pods = append(pods, pod)
	}
	_, err = decoder.Token()
	return pods, err
}
