//go:build linux

package parity_test

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
)

// answer words all that is compared. It leaves out the values of times, IDs and addresses, and
// the messages of waiting containers, which quote them.
func answer(events, running []string, status *v1.PodStatus) string {
	var text strings.Builder
	line := func(key string, parts ...string) {
		parts = slices.DeleteFunc(slices.Clone(parts), func(part string) bool { return part == "" })
		fmt.Fprintf(&text, "%s: %s\n", key, cmp.Or(strings.Join(parts, ", "), "none"))
	}
	line("events", events...)
	line("running", slices.Sorted(slices.Values(running))...)
	if status == nil {
		return text.String()
	}
	line("phase", string(status.Phase), status.Reason, status.Message, string(status.QOSClass),
		when(status.PodIP == "", "no IP"), when(status.StartTime == nil, "no start time"))
	for _, c := range status.Conditions {
		line(string(c.Type), string(c.Status), c.Reason, c.Message)
	}
	for _, c := range slices.Concat(status.InitContainerStatuses, status.ContainerStatuses) {
		line(c.Name, state(c.State), when(c.Started != nil && *c.Started, "started"), when(c.Ready, "ready"), restarts(c),
			when(c.LastTerminationState.Terminated != nil, "last "+state(c.LastTerminationState)),
			when(c.ContainerID == "", "no ID"), when(c.ContainerID != "" && !strings.HasPrefix(c.ContainerID, "containerd://"), "a bare ID"),
			when(c.ContainerID != "" && c.ImageID == "", "no image ID"))
	}
	return text.String()
}

func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

func restarts(c v1.ContainerStatus) string {
	if c.RestartCount > 0 && c.State.Waiting != nil {
		return "restarted" // a crash loop goes on, so the count is a matter of time
	}
	return when(c.RestartCount > 0, fmt.Sprint("restart ", c.RestartCount))
}

func state(s v1.ContainerState) string {
	switch exit := s.Terminated; {
	case s.Running != nil:
		return "running"
	case s.Waiting != nil:
		return "waiting " + s.Waiting.Reason
	case exit == nil:
		return ""
	case exit.Message == "" || exit.Reason == "StartError" || exit.Reason == "ContainerStatusUnknown": // those are not the container's
		return fmt.Sprintf("exited %d %s", exit.ExitCode, exit.Reason)
	case len(exit.Message) > 80:
		return fmt.Sprintf("exited %d %s with %d bytes of SHA-256 %.4x", exit.ExitCode, exit.Reason, len(exit.Message), sha256.Sum256([]byte(exit.Message)))
	default:
		return fmt.Sprintf("exited %d %s %q", exit.ExitCode, exit.Reason, exit.Message)
	}
}

// byContainer keeps only the order within each container's events.
func byContainer(events []string) []string {
	container := func(event string) string { return strings.Fields(event)[0] }
	return slices.SortedStableFunc(slices.Values(events), func(a, b string) int { return cmp.Compare(container(a), container(b)) })
}
