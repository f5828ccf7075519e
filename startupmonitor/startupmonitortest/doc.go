// Package startupmonitortest helps to test code that uses package startupmonitor.
//
// [Store] keeps revisions in memory, and [Checker] answers from a script.
// [NewFaultyStore] makes any store fail, and [CheckStore] runs one script against
// any store, so that the fake and the real one stay alike. [JSONCodec] runs the
// real one with no Kubernetes dependency.
package startupmonitortest
