package provider

import (
	"context"
	"errors"
	"strconv"

	"github.com/podrig/podrig/pleg"
)

// ErrNoTask is the cloud's answer for a task that it does not have.
var ErrNoTask = errors.New("no such task")

// Cloud is the API of a service that runs containers, which it calls tasks.
// It has no stream of events, and its changes take a while.
type Cloud interface {
	ListTasks(ctx context.Context, pageToken string) (page []Task, next string, err error)
	DescribeTask(ctx context.Context, name string) (Task, error)
	RunTask(ctx context.Context, name, image string) error
	DeleteTask(ctx context.Context, name string) error
	// FreeQuota is the number of further tasks that the account may run.
	FreeQuota(ctx context.Context) (int, error)
}

// Task is one container in the cloud.
type Task struct {
	Name     string
	Revision int    // grows with each change
	Status   string // PROVISIONING, RUNNING or STOPPED
	Image    string
	ExitCode int
}

var states = map[string]pleg.State{
	"PROVISIONING": pleg.StateCreated,
	"RUNNING":      pleg.StateRunning,
	"STOPPED":      pleg.StateExited,
}

// podStatus shows a task as a pod of one container, with no sandbox.
func (t Task) podStatus() pleg.PodStatus {
	state, ok := states[t.Status]
	if !ok {
		state = pleg.StateUnknown
	}
	return pleg.PodStatus{
		ID:         pleg.PodID(t.Name),
		Version:    strconv.Itoa(t.Revision),
		Containers: []pleg.ContainerStatus{{ID: t.Name, Name: "main", State: state, Image: t.Image, ExitCode: t.ExitCode}},
		Native:     t,
	}
}

// runtime is a Cloud as a pleg.Runtime.
type runtime struct{ Cloud }

func (r runtime) List(ctx context.Context) ([]pleg.Pod, error) {
	var pods []pleg.Pod
	for token := ""; ; {
		page, next, err := r.ListTasks(ctx, token)
		if err != nil {
			return nil, err // half a list would make the other pods look gone
		}
		for _, task := range page {
			pods = append(pods, task.podStatus().Summary())
		}
		if next == "" {
			return pods, nil
		}
		token = next
	}
}

func (r runtime) Inspect(ctx context.Context, id pleg.PodID) (pleg.PodStatus, error) {
	task, err := r.DescribeTask(ctx, string(id))
	if errors.Is(err, ErrNoTask) {
		return pleg.PodStatus{}, nil
	}
	if err != nil {
		return pleg.PodStatus{}, err
	}
	return task.podStatus(), nil
}

const quotaKey = "tasks"

// quotaSource is a Cloud as a podcache.Source of one key.
type quotaSource struct{ Cloud }

// Changed has no cheaper way to tell than a load, so it always names the key.
func (quotaSource) Changed(context.Context) ([]string, error) { return []string{quotaKey}, nil }

func (s quotaSource) Load(ctx context.Context, _ string) (int, error) { return s.FreeQuota(ctx) }
