// Package cache benchmarks podcache and pleg, beside the kubelet's cache where
// that does the same work. Compare the two with benchstat -col /impl.
package cache
