// Package sim is a seeded simulation of a whole node, in virtual time. It has
// only tests.
//
// An agent made of the library's packages runs pods through a storm of faults. It is
// killed, shut down and started anew, and its wall clock steps. The world around it
// outlives it, and checks against records of its own:
//
//   - no stale status is called fresh;
//   - no container runs twice, and no exit is lost, whichever agent started it;
//   - no pod starts after a shutdown began, and no static pod is evicted;
//   - no exclusive volume is on two nodes, and none is detached under a pod;
//   - no drain ends with work in flight, and no manifest is torn.
//
// Then the faults stop. The node has to converge, and the control plane has to hold
// each pod's last status. Then every pod is deleted, and no record or goroutine may be left.
//
//	go test ./internal/sim                                200 seeds
//	go test ./internal/sim -first 500 -seeds 20000        those seeds; -v adds the counts
//	go test ./internal/sim -first 7 -seeds 1 -v -story    all that happens in one
//	go test ./internal/sim -run Mutants -mutants          break the packages, and see it caught
//	go test ./internal/sim -run Replay -replay -v         how many seeds repeat exactly
//
// # Replay
//
// A seed fixes the settings, the dice of every actor and fault, and the order of
// timers that are due together. Every fourth seed makes many of them tie. Seeds run one
// at a time, on one processor and with no collection, so goroutines take turns in the
// same order. To use more processors, start more processes, each with its own -first.
//
// A run then repeats, event for event, with three exceptions. Go offers no way to seed:
//
//   - the order in which a cancelled context tells its children, as when a service is
//     stopped in the instant of an answer;
//   - which case a select takes when two are ready;
//   - the turn that a goroutine loses on a busy machine, after 10 ms of real time.
//
// They matter only where two things happen in one instant, so mostly in every fourth
// seed. The command that a failure prints therefore tries up to 20 times.
//
// To keep it so, let no map's order decide what an actor does, and start an actor that
// uses real files with offGrid.
//
// With -race, Go also shuffles the goroutines on purpose. That tries more orders, and a
// seed that fails only there needs -race and a higher -count to come back.
//
// # Limits
//
// A request does not outlive the agent that made it, as it can in a real runtime. The
// manifests are real files, and no write to them is cut short: crashes in mid-write
// are left to the tests of package staticpod.
package sim
