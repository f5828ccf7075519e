//go:build suite

// Package e2enode receives container_lifecycle_test.go, and gives it what it uses of test/e2e_node.
package e2enode

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"time"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/gomega"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	internalapi "k8s.io/cri-api/pkg/apis"
	remote "k8s.io/cri-client/pkg"
	"k8s.io/kubernetes/test/e2e/framework"
	e2epod "k8s.io/kubernetes/test/e2e/framework/pod"
	imageutils "k8s.io/kubernetes/test/utils/image"
)

const testFinalizer = "example.com/test-finalizer"

var (
	SIGDescribe = framework.SIGDescribe("node")

	defaultImage = e2epod.GetDefaultTestImage()
	busyboxImage = imageutils.GetE2EImage(imageutils.BusyBox)
	agnhostImage = imageutils.GetE2EImage(imageutils.Agnhost)
)

// addAfterEachForCleaningUpPods fails a case if one of its pods cannot be deleted.
func addAfterEachForCleaningUpPods(f *framework.Framework) {
	ginkgo.AfterEach(func(ctx context.Context) {
		pods := e2epod.NewPodClient(f)
		left, err := pods.List(ctx, metav1.ListOptions{})
		framework.ExpectNoError(err)
		for _, pod := range left.Items {
			pods.DeleteSync(ctx, pod.Name, metav1.DeleteOptions{}, f.Timeouts.PodDelete)
		}
	})
}

func WaitForPodContainerRestartCount(ctx context.Context, c kubernetes.Interface, namespace, name string, i int, count int32, timeout time.Duration) error {
	return e2epod.WaitForPodCondition(ctx, c, namespace, name, "restarted", timeout, func(pod *v1.Pod) (bool, error) {
		return hasRestarted(pod.Status.ContainerStatuses, i, count), nil
	})
}

func WaitForPodInitContainerRestartCount(ctx context.Context, c kubernetes.Interface, namespace, name string, i int, count int32, timeout time.Duration) error {
	return e2epod.WaitForPodCondition(ctx, c, namespace, name, "restarted", timeout, func(pod *v1.Pod) (bool, error) {
		return hasRestarted(pod.Status.InitContainerStatuses, i, count), nil
	})
}

func hasRestarted(statuses []v1.ContainerStatus, i int, count int32) bool {
	return i < len(statuses) && statuses[i].RestartCount >= count
}

// WaitForPodInitContainerToFail waits until the container waits for that reason. The pod has to stay Pending.
func WaitForPodInitContainerToFail(ctx context.Context, c kubernetes.Interface, namespace, name string, i int, reason string, timeout time.Duration) error {
	return e2epod.WaitForPodCondition(ctx, c, namespace, name, reason, timeout, func(pod *v1.Pod) (bool, error) {
		if pod.Status.Phase != v1.PodPending {
			return false, fmt.Errorf("the pod is %s, not Pending", pod.Status.Phase)
		}
		statuses := pod.Status.InitContainerStatuses
		return i < len(statuses) && statuses[i].State.Waiting != nil && statuses[i].State.Waiting.Reason == reason, nil
	})
}

func getCRIClient(ctx context.Context) (internalapi.RuntimeService, internalapi.ImageManagerService, error) {
	runtime, err := remote.NewRemoteRuntimeServiceBuilder().
		WithEndpoint(os.Getenv("CONTAINER_RUNTIME_ENDPOINT")).WithConnectionTimeout(2 * time.Minute).Build(ctx)
	return runtime, nil, err
}

// mustStopKubelet has command nodetests stop the agent under test, whichever that is.
func mustStopKubelet(ctx context.Context, _ *framework.Framework) (restart func(context.Context)) {
	askAgent(ctx, "stop")
	return func(ctx context.Context) { askAgent(ctx, "start") }
}

func askAgent(ctx context.Context, step string) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, os.Getenv("NODETESTS_AGENT")+"/"+step, nil)
	framework.ExpectNoError(err)
	response, err := http.DefaultClient.Do(request)
	framework.ExpectNoError(err)
	defer response.Body.Close()
	gomega.Expect(response).To(gomega.HaveHTTPStatus(http.StatusOK))
}
