package containers

import (
	"context"
	"fmt"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/podrig/podrig/contrib/cri"
	"github.com/podrig/podrig/contrib/internal/engine"
	"github.com/podrig/podrig/pleg"
)

// Usage implements engine.Engine. A container's statistics do not count processes.
func (e *Engine) Usage(ctx context.Context) (map[pleg.PodID]engine.Usage, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	reply, err := e.client.ListContainerStats(ctx, &runtimeapi.ListContainerStatsRequest{
		Filter: &runtimeapi.ContainerStatsFilter{LabelSelector: map[string]string{OwnerLabel: e.owner}},
	})
	if err != nil {
		return nil, fmt.Errorf("listing container statistics: %w", err)
	}
	sums, running := map[pleg.PodID]engine.Usage{}, map[pleg.PodID]bool{}
	for _, stats := range reply.GetStats() {
		id := pleg.PodID(stats.GetAttributes().GetLabels()[cri.PodUIDLabel])
		// An exited container has no memory, but its layer still takes room.
		running[id] = running[id] || stats.GetMemory().GetWorkingSetBytes() != nil
		sum := sums[id]
		sum.MemoryBytes += int64(stats.GetMemory().GetWorkingSetBytes().GetValue())
		sum.LayerBytes += int64(stats.GetWritableLayer().GetUsedBytes().GetValue())
		sum.LayerInodes += int64(stats.GetWritableLayer().GetInodesUsed().GetValue())
		sums[id] = sum
	}
	for id := range sums {
		if !running[id] {
			delete(sums, id)
		}
	}
	return sums, nil
}
