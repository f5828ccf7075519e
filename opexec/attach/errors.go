package attach

import (
	"errors"
	"fmt"
	"strings"

	"github.com/podrig/podrig/internal/guard"
)

var (
	// ErrConflict matches a [*ConflictError].
	ErrConflict = errors.New("attach: volume is held")
	// ErrFinal matches a driver's error that was marked with [Final].
	ErrFinal = errors.New("attach: the call had no effect")
	// ErrForced ends the calls that [Attacher.ForceDetach] overrode.
	ErrForced = errors.New("attach: detached by force")
	// ErrSuperseded ends an Attach that a later Detach has overtaken, or the
	// reverse, as happens while it is backing off. It did not reach the driver.
	ErrSuperseded = errors.New("attach: superseded by a later call")
)

// PanicError is a panic in the driver. Its fields are Value, what was passed to
// panic, and Stack.
type PanicError = guard.PanicError

// ConflictError refuses an attach because of those who hold the volume. The
// driver was not called.
type ConflictError struct {
	Volume, Node string // of the refused request
	Mode         Mode
	Holders      []Attachment // those in its way, by node
}

func (e *ConflictError) Error() string {
	const most = 3
	var names []string
	for _, h := range e.Holders[:min(len(e.Holders), most)] {
		detail := string(h.State)
		if h.Mode != "" {
			detail += ", " + string(h.Mode)
		}
		names = append(names, fmt.Sprintf("node %q (%s)", h.Node, detail))
	}
	if more := len(e.Holders) - most; more > 0 {
		names = append(names, fmt.Sprintf("and %d more", more))
	}
	return fmt.Sprintf("attach: cannot attach %v as %s: it is held by %s",
		id{e.Volume, e.Node}, e.Mode, strings.Join(names, ", "))
}

// Is matches [ErrConflict].
func (e *ConflictError) Is(target error) bool { return target == ErrConflict }
