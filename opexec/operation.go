package opexec

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
)

// Key is what an operation locks. An empty Node or Pod means all of them; an
// empty Volume is an error. So two keys conflict when their volumes are equal,
// their nodes are equal or one is empty, and their pods are equal or one is empty.
type Key struct {
	Volume string `json:"volume"`
	Node   string `json:"node,omitempty"`
	Pod    string `json:"pod,omitempty"`
}

// String gives the parts that are set, as in `volume "data", node "n1"`.
func (k Key) String() string {
	s := fmt.Sprintf("volume %q", k.Volume)
	if k.Node != "" {
		s += fmt.Sprintf(", node %q", k.Node)
	}
	if k.Pod != "" {
		s += fmt.Sprintf(", pod %q", k.Pod)
	}
	return s
}

func (k Key) attrs() []slog.Attr {
	return []slog.Attr{slog.String("volume", k.Volume), slog.String("node", k.Node), slog.String("pod", k.Pod)}
}

var (
	errNoVolume = errors.New("opexec: Key.Volume is empty")
	errNoFunc   = errors.New("opexec: Operation.Func is nil")
)

// Operation is a piece of work and the key that it needs.
type Operation struct {
	Key Key
	// Name is the kind of work, such as "attach". Backoff is kept per key and
	// name. Hooks receive it, so keep the set of names small.
	Name string
	// Func does the work. An error or a panic starts a backoff, unless it is an
	// error that follows a cancellation by the caller.
	Func func(ctx context.Context) error
}

func (op Operation) check() error {
	switch {
	case op.Key.Volume == "":
		return errNoVolume
	case op.Func == nil:
		return errNoFunc
	}
	return nil
}
