// Package pressure measures eviction's decisions, and compares its threshold parsing
// and oom_score_adj with the kubelet's on random input.
package pressure
