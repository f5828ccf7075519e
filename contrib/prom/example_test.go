package prom_test

import (
	"fmt"
	"log"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/podrig/podrig/contrib/prom"
	"github.com/podrig/podrig/workqueue"
)

func Example() {
	metrics, err := prom.New(prom.Config{Prefix: "agent"})
	if err != nil {
		log.Fatal(err)
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics)

	queue, err := workqueue.New(workqueue.Config[string]{Hooks: metrics.Workqueue("pods")})
	if err != nil {
		log.Fatal(err)
	}
	queue.Add("web")
	queue.Add("db")

	families, err := registry.Gather()
	if err != nil {
		log.Fatal(err)
	}
	for _, family := range families {
		if gauge := family.GetMetric()[0].GetGauge(); gauge != nil {
			fmt.Println(family.GetName(), gauge.GetValue())
		}
	}
	// Output: agent_workqueue_depth 2
}
