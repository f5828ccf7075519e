package kube

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/podrig/podrig/startupmonitor"
)

// startupStatus reads all but the revision from a pod.
func startupStatus(pod *v1.Pod, maxRestarts int) startupmonitor.Status {
	status := startupmonitor.Status{Progress: startupProgress(pod)}
	containers := slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
	instance := []byte(pod.UID)
	for _, c := range containers {
		instance = fmt.Appendf(instance, " %s:%d", c.Name, c.RestartCount)
	}
	status.Instance = string(instance)
	for _, c := range containers {
		if c.Ready || exitedCleanly(c) && c.RestartCount == 0 {
			continue
		}
		reason, message := whyNotReady(c)
		hopeless := reason == "InvalidImageName" || maxRestarts > 0 && int(c.RestartCount) >= maxRestarts
		if status.Reason == "" || hopeless && !status.Hopeless {
			status.Hopeless, status.Reason, status.Message = hopeless, reason, message
		}
	}
	switch phase := pod.Status.Phase; {
	case phase == v1.PodFailed || phase == v1.PodSucceeded:
		status.Hopeless = true
		status.Reason = cmp.Or(pod.Status.Reason, "Pod"+string(phase))
		status.Message = cmp.Or(pod.Status.Message, status.Message, "the pod has ended")
	case conditionHolds(pod, v1.PodReady):
		status.Ready, status.Hopeless, status.Reason, status.Message = true, false, "", ""
	case status.Reason == "":
		status.Reason = startupmonitor.ReasonNotReady
		status.Message = fmt.Sprintf("the pod is %s and not ready", cmp.Or(phase, v1.PodPending))
	}
	return status
}

func startupProgress(pod *v1.Pod) []string {
	var progress []string
	add := func(reached bool, words ...string) {
		if reached {
			progress = append(progress, strings.Join(words, " "))
		}
	}
	started := func(c v1.ContainerStatus) bool {
		return c.State.Running != nil || c.State.Terminated != nil || c.LastTerminationState.Terminated != nil
	}
	add(conditionHolds(pod, v1.PodReadyToStartContainers), "sandbox ready")
	for _, c := range pod.Status.InitContainerStatuses {
		add(started(c), "init container", c.Name, "started")
		add(exitedCleanly(c), "init container", c.Name, "finished")
		add(c.Ready && c.State.Running != nil, "init container", c.Name, "ready")
	}
	for _, c := range pod.Status.ContainerStatuses {
		add(started(c), "container", c.Name, "started")
		add(c.Ready, "container", c.Name, "ready")
	}
	return progress
}

func whyNotReady(c v1.ContainerStatus) (reason, message string) {
	reason, message = "ContainerNotReady", "is not ready"
	if waiting := c.State.Waiting; waiting != nil {
		reason, message = cmp.Or(waiting.Reason, "ContainerWaiting"), "is waiting"
		if waiting.Message != "" {
			message += ": " + waiting.Message
		}
	}
	if ended := c.State.Terminated; ended != nil {
		reason, message = "ContainerExited", fmt.Sprintf("exited with status %d", ended.ExitCode)
	} else if last := c.LastTerminationState.Terminated; last != nil {
		message += fmt.Sprintf("; it last exited with status %d", last.ExitCode)
	}
	return reason, "container " + c.Name + " " + message
}

func exitedCleanly(c v1.ContainerStatus) bool {
	return c.State.Terminated != nil && c.State.Terminated.ExitCode == 0
}

func conditionHolds(pod *v1.Pod, kind v1.PodConditionType) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c v1.PodCondition) bool {
		return c.Type == kind && c.Status == v1.ConditionTrue
	})
}
