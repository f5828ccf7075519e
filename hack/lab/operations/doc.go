// Package operations measures opexec beside Kubernetes' nestedpendingoperations,
// and checks that the two agree on which keys conflict. It also measures how the
// costs of opexec and its reconciler grow.
package operations
