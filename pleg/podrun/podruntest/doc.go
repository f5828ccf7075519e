// Package podruntest crashes and fuzzes a node agent on a simulated node, in virtual time.
// The agent may be built on podrun, or joined by hand from the parts.
//
//	func agent(ctx context.Context, node *podruntest.Node[spec]) error {
//		return run(ctx, node.Runtime, node.Store, node.ControlPlane) // your own
//	}
//
//	func TestAgent(t *testing.T) { podruntest.Test(t, agent, podruntest.Config[spec]{}) }
//	func FuzzAgent(f *testing.F) { podruntest.Fuzz(f, agent, podruntest.Config[spec]{}) }
//
// A control plane asks for pods, changes and deletes them. Containers exit, calls fail and
// hang, the machine runs short of memory, and the agent crashes. Then the faults stop, and the
// node has to converge. docs/testing.md has the details.
//
// # What it guarantees
//
//   - Crashes are real. What a dead agent does has no effect, and a request that was in flight
//     may still take effect. Creating and starting a container are two calls.
//   - A call that hangs does so until its context ends, so a missing timeout shows.
//   - Every run is checked against each [Rule]. [Config.Setup] adds your own.
//   - A failure is shrunk, and printed as a timeline with one line that replays it.
//   - A loop that spins fails the test, and does not freeze it.
//
// # For unit tests and for runtimes
//
// [Runtime] is the node's runtime alone, whose containers and calls do what the test says:
//
//	runtime := podruntest.NewRuntime(podruntest.RuntimeConfig[spec]{}) // or its WithSandboxes()
//	runtime.Exit("web", "main", 1)
//	runtime.SetCommand("web", "main", "ready", podruntest.Command{ExitCode: 1})
//	release := runtime.Hang(podruntest.Match{Op: podruntest.OpStop}) // or Fail
//	runtime.KillSandbox("web")
//	runtime.ForgetPod("web") // as after a reboot; Forget is for one container
//
// [CheckRuntime] holds a runtime of your own to podrun's contract.
//
// Unlike podrig's other fakes, this package imports package testing.
package podruntest
