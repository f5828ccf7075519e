package storagelimit

import (
	"fmt"
	"maps"
	"slices"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/internal/quantity"
)

// The Signal of an Eviction, for each kind of limit. None of them takes a threshold.
const (
	SignalVolume    eviction.Signal = "emptydirfs.limit"
	SignalPod       eviction.Signal = "ephemeralpodfs.limit"
	SignalContainer eviction.Signal = "ephemeralcontainerfs.limit"
)

func hasLimit(limits eviction.Storage) bool {
	return limits.Total > 0 || len(limits.Containers) > 0 || len(limits.Volumes) > 0
}

// check names the first limit that used exceeds. The signal is empty if there is none.
func check(limits, used eviction.Storage) (signal eviction.Signal, message string) {
	if name, ok := firstOver(limits.Volumes, used.Volumes); ok {
		return SignalVolume, fmt.Sprintf("Usage of EmptyDir volume %q exceeds the limit %q. ", name, quantity.Format(limits.Volumes[name]))
	}
	if exceeds(limits.Total, used.Total) {
		return SignalPod, fmt.Sprintf("Pod ephemeral local storage usage exceeds the total limit of containers %s. ", quantity.Format(limits.Total))
	}
	if name, ok := firstOver(limits.Containers, used.Containers); ok {
		return SignalContainer, fmt.Sprintf("Container %s exceeded its local ephemeral storage limit %q. ", name, quantity.Format(limits.Containers[name]))
	}
	return "", ""
}

func firstOver(limits, used map[string]int64) (string, bool) {
	for _, name := range slices.Sorted(maps.Keys(limits)) {
		if exceeds(limits[name], used[name]) {
			return name, true
		}
	}
	return "", false
}

func exceeds(limit, used int64) bool { return limit > 0 && used > limit }
