// Package startupmonitortest helps to test code that uses package startupmonitor.
//
//	store, checker := new(startupmonitortest.Store), new(startupmonitortest.Checker)
//	revision, err := store.Install(ctx, manifest)
//	checker.Script(revision, steps...)
//	monitor, err := startupmonitor.New(store, checker, startupmonitor.Config{Revision: revision})
//
// [Store] keeps revisions in memory, and [Checker] answers from a script.
// [NewFaultyStore] makes any store fail, and [CheckAnyStore] runs one script against
// any store, so that the fake and the real ones stay alike. [JSONCodec] runs
// package staticpod with no Kubernetes dependency.
package startupmonitortest
