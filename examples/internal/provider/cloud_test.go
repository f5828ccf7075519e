package provider

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/plegtest"
)

const provisioning = 5 * time.Second

// fakeCloud lists one task a page, and takes a while to start one.
type fakeCloud struct {
	quota       int
	loseReplies bool // of RunTask

	mu                  sync.Mutex
	tasks               map[string]*Task
	launches, describes int
}

func newFakeCloud(quota int) *fakeCloud { return &fakeCloud{quota: quota, tasks: map[string]*Task{}} }

func (c *fakeCloud) ListTasks(_ context.Context, after string) ([]Task, string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(c.tasks)) {
		if name > after {
			return []Task{*c.tasks[name]}, name, nil
		}
	}
	return nil, "", nil
}

func (c *fakeCloud) DescribeTask(_ context.Context, name string) (Task, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.describes++
	if task := c.tasks[name]; task != nil {
		return *task, nil
	}
	return Task{}, ErrNoTask
}

func (c *fakeCloud) RunTask(_ context.Context, name, image string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.launches++
	c.tasks[name] = &Task{Name: name, Image: image, Status: "PROVISIONING"}
	time.AfterFunc(provisioning, func() { c.move(name, "PROVISIONING", "RUNNING", 0) })
	if c.loseReplies {
		return errors.New("504 Gateway Timeout")
	}
	return nil
}

func (c *fakeCloud) DeleteTask(_ context.Context, name string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.tasks, name)
	return nil
}

func (c *fakeCloud) FreeQuota(context.Context) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.quota - len(c.tasks), nil
}

func (c *fakeCloud) move(name, from, to string, exitCode int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if task := c.tasks[name]; task != nil && task.Status == from {
		task.Status, task.ExitCode = to, exitCode
		task.Revision++
	}
}

func (c *fakeCloud) counts() (launches, describes int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.launches, c.describes
}

// driver lets plegtest.Check change the cloud.
type driver struct{ *fakeCloud }

func (d driver) Start(ctx context.Context, name string) (pleg.PodID, error) {
	return pleg.PodID(name), d.RunTask(ctx, name, "sleep")
}

func (d driver) Stop(_ context.Context, id pleg.PodID) (int, error) {
	d.move(string(id), "RUNNING", "STOPPED", 143)
	return 143, nil
}

func (d driver) Remove(ctx context.Context, id pleg.PodID) error {
	return d.DeleteTask(ctx, string(id))
}

func TestRuntimeConforms(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cloud := newFakeCloud(10)
		if err := plegtest.Check(t.Context(), runtime{cloud}, driver{cloud}, plegtest.CheckConfig{}); err != nil {
			t.Fatal(err)
		}
	})
}
