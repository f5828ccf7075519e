package attach

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"

	"github.com/podrig/podrig/opexec"
)

// Mode is an access mode, spelled as in Kubernetes.
type Mode string

// The access modes. An Attacher knows nothing of pods, so keeping a
// ReadWriteOncePod volume to one pod on its node is up to that node.
const (
	ReadWriteOnce    Mode = "ReadWriteOnce"
	ReadWriteOncePod Mode = "ReadWriteOncePod"
	ReadOnlyMany     Mode = "ReadOnlyMany"
	ReadWriteMany    Mode = "ReadWriteMany"
)

// Shared reports whether the mode allows many nodes at once.
func (m Mode) Shared() bool { return m == ReadOnlyMany || m == ReadWriteMany }

// exclusive is not the opposite of Shared: an unknown mode is neither.
func (m Mode) exclusive() bool { return m == ReadWriteOnce || m == ReadWriteOncePod }

// Request asks for one attachment to be made or removed. D is the type of what
// the driver needs beyond names, such as a capability and secrets; use struct{}
// for nothing.
type Request[D any] struct {
	Volume string `json:"volume"`
	Node   string `json:"node"`
	// Mode is required by Attach, and optional for Detach.
	Mode Mode `json:"mode,omitempty"`
	// Refresh makes Attach call the driver even if the attachment is done.
	Refresh bool `json:"refresh,omitempty"`
	// Data is left out when a Request is printed, logged or encoded as JSON.
	Data D `json:"-"`
}

// String describes the request without its Data.
func (r Request[D]) String() string {
	if r.Mode == "" {
		return r.id().String()
	}
	return fmt.Sprintf("%v as %s", r.id(), r.Mode)
}

// Format prints String for every verb of package fmt.
func (r Request[D]) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, r.String()) }

// LogValue is String, for slog.
func (r Request[D]) LogValue() slog.Value { return slog.StringValue(r.String()) }

func (r Request[D]) id() id { return id{r.Volume, r.Node} }

// Metadata is what a node needs to find an attached volume, such as a device
// path. CSI calls it the publish context.
type Metadata map[string]string

// Driver talks to the storage system. Both methods must be idempotent, honour
// their context, and be safe to call at once for different attachments.
type Driver[D any] interface {
	// Attach returns nil once the volume is attached to the node.
	Attach(ctx context.Context, req Request[D]) (Metadata, error)
	// Detach returns nil once it is not, even if it never was.
	Detach(ctx context.Context, req Request[D]) error
}

// Lister is a Driver's optional ability that [Attacher.Verify] needs.
type Lister interface {
	// ListAttachments reports on one volume or, if that is empty, on all. It may report on
	// more than was asked. If it cannot finish, it returns an error.
	ListAttachments(ctx context.Context, volume string) (Listing, error)
}

// Listing gives the nodes that each volume is attached to. A volume that is
// attached nowhere has an entry with no nodes; one with no entry was not seen.
type Listing map[string][]string

// Final marks a driver's error as one after which the call has certainly had
// no effect, and never will. The attachment then stays as it was before the
// call. The result matches both err and [ErrFinal], and is nil if err is.
//
// An error that wraps it is final too. One that joins it with others is final
// only if all of them are.
func Final(err error) error {
	if err == nil {
		return nil
	}
	return finalError{err}
}

type finalError struct{ error }

func (e finalError) Unwrap() error        { return e.error }
func (e finalError) Is(target error) bool { return target == ErrFinal }

// isFinal is stricter than errors.Is: a driver that retries may join a refusal
// with a try that took effect, and a panic's value proves nothing.
func isFinal(err error) bool {
	switch err := err.(type) { //nolint:errorlint // it walks the tree itself
	case finalError:
		return true
	case *PanicError:
		return false
	case interface{ Unwrap() error }:
		return isFinal(err.Unwrap())
	case interface{ Unwrap() []error }:
		all := err.Unwrap()
		return len(all) > 0 && !slices.ContainsFunc(all, func(err error) bool { return !isFinal(err) })
	}
	return errors.Is(err, ErrFinal)
}

// id names an attachment.
type id struct{ volume, node string }

func (i id) String() string { return fmt.Sprintf("volume %q on node %q", i.volume, i.node) }

func (i id) key() opexec.Key { return opexec.Key{Volume: i.volume, Node: i.node} }

func (i id) check(mode Mode, needsMode bool) error {
	switch {
	case i.volume == "":
		return errors.New("attach: Volume is empty")
	case i.node == "":
		return errors.New("attach: Node is empty")
	case (needsMode || mode != "") && !mode.Shared() && !mode.exclusive():
		return fmt.Errorf("attach: Mode is %q; it must be %s, %s, %s or %s",
			mode, ReadWriteOnce, ReadWriteOncePod, ReadOnlyMany, ReadWriteMany)
	}
	return nil
}
