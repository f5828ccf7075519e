package opexec

import (
	"context"
	"errors"
	"fmt"
)

// Key is what an operation locks. An empty Node or Pod means all of them; an
// empty Volume is an error.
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
