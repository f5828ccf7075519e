// Package operations measures opexec beside Kubernetes' nestedpendingoperations,
// and checks that the two agree on which keys conflict.
package operations
