package prom_test

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/contrib/prom"
	"github.com/podrig/podrig/workqueue"
)

func TestDepthIsNotNegativeBetweenAnAddAndTheGetThatRacesIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, scrape := newMetrics(t, prom.Config{})
		hooks, scraped := m.Workqueue("pods"), make(chan struct{})
		onAdd := hooks.OnAdd
		hooks.OnAdd = func() {
			<-scraped
			onAdd()
		}
		q, err := workqueue.New(workqueue.Config[string]{Hooks: hooks})
		require.NoError(t, err)
		go q.Add("a")
		q.Get()
		requireLines(t, scrape(), `workqueue_depth{name="pods"} 0`, `workqueue_adds_total{name="pods"} 0`)
		close(scraped)
		synctest.Wait()
		requireLines(t, scrape(), `workqueue_depth{name="pods"} 0`, `workqueue_adds_total{name="pods"} 1`)
		q.Add("b")
		requireLines(t, scrape(), `workqueue_depth{name="pods"} 1`)
	})
}
