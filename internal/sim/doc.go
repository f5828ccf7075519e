// Package sim adds to podruntest's node what podrun alone does not use. It has only tests.
//
// The agent is a Runner whose pods have volumes that other nodes compete for. Beside it a
// static pod is rolled out from real files, behind a drainer. The wall clock steps, single
// services are stopped and run again, and in some runs the runtime's client panics. On top of podruntest's rules:
//
//   - no stale status is called fresh;
//   - no exclusive volume is on two nodes, and none is detached under a pod;
//   - no drain ends with work in flight, and no manifest is torn;
//   - no pod starts after a shutdown began, and none runs after it;
//   - no pod that runs is refused after a restart;
//   - a work queue and an outbox lose no key, and a Flush that succeeds has delivered all;
//   - once every pod is gone, no package holds a record.
//
// Choose seeds, and replay a failure, as docs/testing.md says:
//
//	PODRUNTEST_SEEDS=5000 go test ./internal/sim -v
//
// No write to a manifest is cut short. Crashes in mid-write are left to the tests of package staticpod.
package sim
