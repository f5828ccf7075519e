//go:build linux

package parity_test

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/podrig/podrig/pleg/podplan"
)

const (
	address = "127.0.0.1:10255" // free, because each test has a network of its own
	poll    = 250 * time.Millisecond
)

// node is an agent and its containerd, seen from outside.
type node struct {
	manifests string
	store     string // nodeagent's; empty for a kubelet
	runtime   runtimeapi.RuntimeServiceClient

	mu     sync.Mutex // guards the fields below
	pods   map[string]sight
	looked time.Time
}

// sight is what the agent and the runtime show of a pod.
type sight struct {
	status  *v1.PodStatus
	sandbox string   // the ID of the one that is ready
	running []string // the containers' names
}

// look returns a recent sight of a pod. All plays share one, to leave the agent the CPU.
func (n *node) look(ctx context.Context, pod string) (sight, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if time.Since(n.looked) > poll {
		pods := map[string]sight{}
		if err := errors.Join(n.askAgent(ctx, pods), n.askRuntime(ctx, pods)); err != nil {
			return sight{}, err
		}
		n.pods, n.looked = pods, time.Now()
	}
	return n.pods[pod], nil
}

// playName undoes the kubelet's naming of a static pod.
func playName(pod string) string { return strings.TrimSuffix(pod, "-node") }

func (n *node) askAgent(ctx context.Context, pods map[string]sight) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+"/pods", nil)
	if err != nil {
		return err
	}
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	var list v1.PodList
	if err := json.NewDecoder(reply.Body).Decode(&list); err != nil {
		return err
	}
	messages := n.storedMessages()
	for _, pod := range list.Items {
		for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
			for _, exit := range []*v1.ContainerStateTerminated{c.State.Terminated, c.LastTerminationState.Terminated} {
				if exit != nil && exit.Message == "" {
					exit.Message = messages[strings.TrimPrefix(exit.ContainerID, "containerd://")]
				}
			}
		}
		pods[playName(pod.Name)] = sight{status: &pod.Status}
	}
	return nil
}

// storedMessages returns termination messages by container ID. nodeagent's /pods leaves them
// out, since they may hold secrets.
func (n *node) storedMessages() map[string]string {
	messages := map[string]string{}
	files, _ := filepath.Glob(filepath.Join(n.store, "pod-*.json")) // the pattern is valid
	for _, file := range files {
		var record struct{ Observed podplan.Observed }
		if text, err := os.ReadFile(file); err != nil || json.Unmarshal(text, &record) != nil {
			continue // the pod has just been removed
		}
		for _, h := range record.Observed.Containers {
			messages[h.Current.ID], messages[h.Previous.ID] = h.Current.Message, h.Previous.Message
		}
	}
	return messages
}

func (n *node) askRuntime(ctx context.Context, pods map[string]sight) error {
	containers, err := n.runtime.ListContainers(ctx, &runtimeapi.ListContainersRequest{})
	if err != nil {
		return err
	}
	sandboxes, err := n.runtime.ListPodSandbox(ctx, &runtimeapi.ListPodSandboxRequest{})
	for _, sandbox := range sandboxes.GetItems() {
		name := playName(sandbox.GetMetadata().GetName())
		pod := pods[name]
		if sandbox.GetState() == runtimeapi.PodSandboxState_SANDBOX_READY {
			pod.sandbox, pod.running = sandbox.GetId(), append(pod.running, "(sandbox)")
		}
		for _, c := range containers.GetContainers() {
			if c.GetPodSandboxId() == sandbox.GetId() && c.GetState() == runtimeapi.ContainerState_CONTAINER_RUNNING {
				pod.running = append(pod.running, c.GetMetadata().GetName())
			}
		}
		pods[name] = pod
	}
	return err
}
