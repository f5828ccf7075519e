// Package sim is a seeded simulation of a whole node, in virtual time. It has
// only tests.
//
// An agent made of the seven packages runs pods through a storm of faults, while
// the world around it checks the invariants against records of its own. Then
// the faults stop and the node has to converge; then every pod is deleted, and
// no record or goroutine may be left.
//
//	go test ./internal/sim                            a few hundred seeds
//	go test ./internal/sim -first 500 -seeds 20000    those seeds; -v adds the counts
//	go test ./internal/sim -run Mutants -mutants      break the packages, and see it caught
//
// A seed fixes the settings and the dice of every actor and fault. It does not
// fix the order of goroutines within one instant, so a failure that rests on a
// race may take several runs to come back. Every fourth seed makes instants tie
// on purpose, and the others avoid it.
//
// The manifests are real files, and no write to them is cut short: crashes in
// mid-write are left to the tests of package staticpod.
package sim
