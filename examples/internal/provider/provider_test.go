package provider

import (
	"maps"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/podrig/podrig/pleg"
)

type podStates = map[pleg.PodID]pleg.State

// start runs a provider with some pods. Its check lets two polls go by, and
// then compares what was notified.
func start(t *testing.T, cloud Cloud, ids ...pleg.PodID) (p *Provider, check func(want podStates)) {
	var mu sync.Mutex
	got := podStates{}
	p, err := New(cloud, clock.New(), func(id pleg.PodID, status pleg.PodStatus) {
		mu.Lock()
		defer mu.Unlock()
		if status.Empty() {
			delete(got, id)
		} else {
			got[id] = status.Containers[0].State
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, id := range ids {
		if err := p.CreatePod(id, "nginx"); err != nil {
			t.Fatal(err)
		}
	}
	done := make(chan error)
	go func() { done <- p.Run(t.Context()) }()
	t.Cleanup(func() {
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	return p, func(want podStates) {
		t.Helper()
		time.Sleep(2 * pollPeriod)
		synctest.Wait()
		mu.Lock()
		defer mu.Unlock()
		if !maps.Equal(got, want) {
			t.Fatalf("notified of %v, want %v", got, want)
		}
	}
}

func TestPodLife(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cloud := newFakeCloud(10)
		p, check := start(t, cloud, "a", "b")
		check(podStates{"a": pleg.StateRunning, "b": pleg.StateRunning})

		_, before := cloud.counts()
		check(podStates{"a": pleg.StateRunning, "b": pleg.StateRunning})
		if _, after := cloud.counts(); after != before {
			t.Errorf("%d tasks described, though none changed", after-before)
		}

		cloud.move("a", "RUNNING", "STOPPED", 3)
		p.DeletePod("b")
		check(podStates{"a": pleg.StateExited})
		if status, err := p.GetPodStatus("a"); err != nil || status.Containers[0].ExitCode != 3 {
			t.Errorf("got %+v and %v, want exit code 3", status, err)
		}
		if err := p.Ping(); err != nil {
			t.Error(err)
		}
	})
}

func TestLostReplyLaunchesOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cloud := newFakeCloud(10)
		cloud.loseReplies = true
		_, check := start(t, cloud, "a")
		check(podStates{"a": pleg.StateRunning})
		if launches, _ := cloud.counts(); launches != 1 {
			t.Errorf("%d launches, want 1", launches)
		}
	})
}

func TestPodWaitsForQuota(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, check := start(t, newFakeCloud(1), "a", "b")
		check(podStates{"a": pleg.StateRunning})
		p.DeletePod("a")
		check(podStates{"b": pleg.StateRunning})
	})
}
