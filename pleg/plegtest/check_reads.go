package plegtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/podrig/podrig/pleg"
)

// expectAll reads all the check's pods at once.
func (c *checker) expectAll(ctx context.Context) error {
	errs := make([]error, len(c.pods))
	var reads sync.WaitGroup
	for i, pod := range c.pods {
		if pod.id != "" {
			reads.Go(func() { errs[i] = c.expect(ctx, pod) })
		}
	}
	reads.Wait()
	return cmp.Or(errs...)
}

// expect compares what the runtime says of a pod with what it should.
func (c *checker) expect(ctx context.Context, want *subject) error {
	listed, status, err := c.read(ctx, want.id)
	if err != nil {
		return err
	}
	pending := func(format string, args ...any) error {
		return pendingError(fmt.Sprintf("pod %q: ", want.id) + fmt.Sprintf(format, args...))
	}
	switch {
	case want.state == "" && !status.Empty():
		return pending("Inspect shows %+v, want an empty status", status.Summary())
	case want.state == "" && listed != nil:
		return pending("List shows it, though it is not there")
	case want.state == "":
		return nil
	case listed == nil:
		return pending("List does not show it")
	case len(status.Containers) != 1:
		return pending("Inspect shows %d containers, want 1", len(status.Containers))
	}
	if err := wellFormed(want.id, status); err != nil {
		return fmt.Errorf("pod %q: %w", want.id, err)
	}
	container := status.Containers[0]
	want.containerID = cmp.Or(want.containerID, container.ID)
	switch {
	case container.ID != want.containerID:
		return fmt.Errorf("pod %q: its container's ID changed from %q to %q", want.id, want.containerID, container.ID)
	case container.State != want.state:
		return pending("its container is %q, want %q", container.State, want.state)
	case want.state == pleg.StateExited && container.ExitCode != want.exitCode:
		return fmt.Errorf("pod %q: the exit code is %d, want %d", want.id, container.ExitCode, want.exitCode)
	case describe(*listed) != describe(status.Summary()):
		return pending("List and Inspect disagree: %s and %s", describe(*listed), describe(status.Summary()))
	}
	return nil
}

// read returns both views of a pod. The first is nil if it is not listed.
func (c *checker) read(ctx context.Context, id pleg.PodID) (listed *pleg.Pod, status pleg.PodStatus, err error) {
	pods, err := c.runtime.List(ctx)
	if err != nil {
		return nil, status, fmt.Errorf("calling List: %w", err)
	}
	seen := map[pleg.PodID]bool{}
	for i, pod := range pods {
		switch {
		case pod.ID == "":
			return nil, status, errors.New("a listed pod has no ID")
		case seen[pod.ID]:
			return nil, status, fmt.Errorf("pod %q is listed twice", pod.ID)
		case pod.ID == id:
			listed = &pods[i]
		}
		seen[pod.ID] = true
	}
	if status, err = c.runtime.Inspect(ctx, id); err != nil {
		return nil, status, fmt.Errorf("calling Inspect for %q: %w", id, err)
	}
	return listed, status, nil
}

func wellFormed(id pleg.PodID, status pleg.PodStatus) error {
	if status.ID != id {
		return fmt.Errorf("its status has the ID %q", status.ID)
	}
	taken := map[string]bool{"": true}
	for _, instance := range instances(status.Summary()) {
		if taken[instance.ID] {
			return fmt.Errorf("the instance ID %q is empty or taken", instance.ID)
		}
		taken[instance.ID] = true
	}
	for _, container := range status.Containers {
		if container.Name == "" {
			return fmt.Errorf("container %q has no name", container.ID)
		}
		if container.SandboxID != "" && sandboxIndex(&status, container.SandboxID) < 0 {
			return fmt.Errorf("container %q is in sandbox %q, which Inspect does not show", container.ID, container.SandboxID)
		}
	}
	return nil
}

// describe is equal for two pods exactly when a Generator sees no difference.
func describe(pod pleg.Pod) string {
	sorted := func(list []pleg.Instance) []pleg.Instance {
		return slices.SortedFunc(slices.Values(list), func(a, b pleg.Instance) int { return cmp.Compare(a.ID, b.ID) })
	}
	return fmt.Sprintf("{version %q, sandboxes %v, containers %v}", pod.Version, sorted(pod.Sandboxes), sorted(pod.Containers))
}

// checkOwnership writes over one answer, and looks for the marks in the next.
func (c *checker) checkOwnership(ctx context.Context, id pleg.PodID) error {
	const mark = "plegtest-overwritten"
	for range 2 {
		listed, status, err := c.read(ctx, id)
		if err != nil {
			return err
		}
		if listed == nil {
			return fmt.Errorf("pod %q is no longer listed", id)
		}
		fields := reachable(listed, status)
		if slices.ContainsFunc(fields, func(field *string) bool { return *field == mark }) {
			return errors.New("the runtime keeps slices that it has returned")
		}
		for _, field := range fields {
			*field = mark
		}
	}
	return nil
}

// reachable returns a field of each element of each slice in the two views.
func reachable(listed *pleg.Pod, status pleg.PodStatus) (fields []*string) {
	fields = append(fields, &listed.Version)
	for _, list := range [][]pleg.Instance{listed.Sandboxes, listed.Containers} {
		for i := range list {
			fields = append(fields, &list[i].ID)
		}
	}
	for i := range status.IPs {
		fields = append(fields, &status.IPs[i])
	}
	for i := range status.Sandboxes {
		fields = append(fields, &status.Sandboxes[i].ID)
	}
	for i := range status.Containers {
		fields = append(fields, &status.Containers[i].ID)
	}
	return fields
}
