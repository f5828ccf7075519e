// Package e2e holds the tests that need a real container runtime or kubelet.
// Package testenv says how to run them.
package e2e
