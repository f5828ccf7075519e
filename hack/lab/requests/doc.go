// Package requests compares package drain with Knative's Drainer: the cost of a
// request, and the replies to probes. It also measures what grpcdrain adds to a
// call, and how a drain's cost grows with its callers.
package requests
