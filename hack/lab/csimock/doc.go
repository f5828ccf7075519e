// Package csimock runs the CSI driver, the reconciler and the example operator
// against the mock CSI plugin of Kubernetes' end-to-end tests, over a Unix socket.
//
// That plugin has the volumes "1" to "3" and one node, whose ID is its own name.
// Its listings say that every volume is published to that node, whatever is true.
package csimock
