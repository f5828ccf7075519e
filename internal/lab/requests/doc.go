// Package requests compares package drain with Knative's Drainer: the cost of a
// request, and the replies to probes.
package requests
