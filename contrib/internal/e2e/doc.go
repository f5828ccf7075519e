// Package e2e holds the tests that need a real container runtime or kubelet.
// Package testenv says how to run them.
//
// Each test has a containerd in namespaces of its own, so those that mostly wait run in parallel.
// Those that need the processors, or that set variables, run alone.
package e2e
