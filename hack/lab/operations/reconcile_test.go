package operations

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/opexec/attach"
	"github.com/podrig/podrig/opexec/reconcile"
)

type request = attach.Request[struct{}]

// instantDriver succeeds at once, and reports each detach.
type instantDriver struct{ detached chan struct{} }

func (instantDriver) Attach(context.Context, request) (attach.Metadata, error) { return nil, nil }

func (d instantDriver) Detach(context.Context, request) error {
	d.detached <- struct{}{}
	return nil
}

// BenchmarkReconcile wants one attachment, waits for it and releases it, beside many others.
func BenchmarkReconcile(b *testing.B) {
	for _, layout := range layouts {
		for _, n := range []int{100, 100_000} {
			b.Run(fmt.Sprintf("%s/attachments=%d/impl=podrig", layout.name, n), func(b *testing.B) {
				driver := instantDriver{detached: make(chan struct{}, 1)}
				attacher, err := attach.New(driver, attach.Config{})
				require.NoError(b, err)
				r, err := reconcile.New(attacher, reconcile.Config{})
				require.NoError(b, err)
				r.MarkSynced()
				var running sync.WaitGroup
				running.Go(func() { assert.NoError(b, r.Run(b.Context())) })
				b.Cleanup(running.Wait)

				all := keys(layout.key, 0, n+1024)
				attachKey := func(user string, i int) {
					req := request{Volume: all[i].Volume, Node: all[i].Node, Mode: attach.ReadOnlyMany}
					require.NoError(b, r.Want(user, req))
					_, err := r.Wait(b.Context(), req.Volume, req.Node)
					require.NoError(b, err)
				}
				for i := range n {
					attachKey(strconv.Itoa(i), i)
				}
				for i := 0; b.Loop(); i++ {
					attachKey("probe", n+i%1024)
					r.Release("probe")
					<-driver.detached
				}
			})
		}
	}
}
