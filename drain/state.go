package drain

import "time"

// State is where a [Drainer] stands. It is ready only in StateServing.
type State string

// The states.
const (
	StateServing      State = "serving"
	StateDraining     State = "draining"      // during preStop, or from Drain until Reset
	StateRestarting   State = "restarting"    // after preStop, until the application is back
	StateShuttingDown State = "shutting-down" // from Shutdown on
)

// Call is a way into a drain.
type Call string

// The calls.
const (
	CallDrain    Call = "drain"
	CallPreStop  Call = "prestop"
	CallShutdown Call = "shutdown"
)

// Snapshot is what a [Drainer] is waiting on.
type Snapshot struct {
	State     State         `json:"state"`
	InFlight  int           `json:"inFlight"`  // ordinary work
	LongLived int           `json:"longLived"` // long-lived work
	QuietLeft time.Duration `json:"quietLeft"` // the rest of the quiet period; 0 while serving
	Waiters   int           `json:"waiters"`   // blocked calls of Drain, Shutdown and preStop
	PreStops  int           `json:"preStops"`  // those among them that are preStop
	Checking  bool          `json:"checking"`  // a health check is running
	// CheckError is why the application was last seen down in this restart, cut at 1 KiB.
	CheckError string `json:"checkError,omitempty"`
}
