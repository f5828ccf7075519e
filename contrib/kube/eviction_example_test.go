package kube_test

import (
	"fmt"
	"log"

	"github.com/podrig/podrig/contrib/kube"
	"github.com/podrig/podrig/eviction"
)

func ExampleEvictionPod() {
	manifest, err := kube.DecodePod([]byte(`
apiVersion: v1
kind: Pod
metadata: {name: proxy, namespace: kube-system}
spec:
  containers:
  - name: proxy
    resources:
      limits: {cpu: 250m, memory: 64Mi}
`))
	if err != nil {
		log.Fatal(err)
	}
	pod := kube.EvictionPod(manifest, eviction.SourceStatic)
	fmt.Println(pod, pod.QOS, pod.Requests)
	// Output: kube-system/proxy Guaranteed map[cpu:250 memory:67108864]
}

func ExampleDecodeEvictionSettings() {
	settings, err := kube.DecodeEvictionSettings([]byte(`
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
evictionHard:
  memory.available: 500Mi
`))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(settings.Hard)
	// Output: memory.available<500Mi
}
