package attach_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/internal/logtest"
	"github.com/podrig/podrig/opexec/attach"
	"github.com/podrig/podrig/opexec/attach/attachtest"
)

type (
	request  = attach.Request[string]
	attacher = attach.Attacher[string]
	fake     = attachtest.Driver[string]
)

var _ attach.Driver[string] = (*attacher)(nil)

const latency = 18 * time.Second

func exclusive(node string) request {
	return request{Volume: "v", Node: node, Mode: attach.ReadWriteOnce}
}

// bubble runs f over a slow fake driver, which must see no violation.
func bubble(t *testing.T, cfg attach.Config, f func(*testing.T, *attacher, *fake)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		d, err := attachtest.NewDriver[string](attachtest.Config{Latency: latency})
		require.NoError(t, err)
		a, err := attach.New(d, cfg)
		require.NoError(t, err)
		a.SkipFirstListing() // these tests count calls and their time
		f(t, a, d)
		require.NoError(t, d.Err())
	})
}

func try(ctx context.Context, a *attacher, req request) error {
	_, err := a.Attach(ctx, req)
	return err
}

// background returns once f has ended or blocked.
func background(f func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- f() }()
	synctest.Wait()
	return result
}

func together(n int, f func(i int) error) []error {
	var wg sync.WaitGroup
	errs := make([]error, n)
	for i := range n {
		wg.Go(func() { errs[i] = f(i) })
	}
	wg.Wait()
	return errs
}

func state(a *attacher, node string) attach.State {
	at, _ := a.Get("v", node)
	return at.State
}

// funcs is a driver that cannot list.
type funcs func(context.Context) error

func (f funcs) Attach(ctx context.Context, _ request) (attach.Metadata, error) { return nil, f(ctx) }
func (f funcs) Detach(ctx context.Context, _ request) error                    { return f(ctx) }

func TestSharedVolumeAttachesInParallel(t *testing.T) {
	bubble(t, attach.Config{}, func(t *testing.T, a *attacher, d *fake) {
		began, modes := time.Now(), []attach.Mode{attach.ReadOnlyMany, attach.ReadWriteMany}
		require.NoError(t, errors.Join(together(50, func(i int) error {
			return try(t.Context(), a, request{Volume: "v", Node: fmt.Sprint(i), Mode: modes[i%2]})
		})...))
		require.Equal(t, latency, time.Since(began))
		require.Len(t, d.Nodes("v"), 50)
		require.ErrorContains(t, try(t.Context(), a, exclusive("x")), "and 47 more")
	})
}

func TestExclusiveVolumeGetsOneCall(t *testing.T) {
	bubble(t, attach.Config{}, func(t *testing.T, a *attacher, d *fake) {
		errs := together(100, func(i int) error { return try(t.Context(), a, exclusive(fmt.Sprint(i))) })
		require.Equal(t, 1, d.Calls().Attach)
		holder := d.Nodes("v")[0]
		for i, err := range errs {
			if fmt.Sprint(i) == holder {
				require.NoError(t, err)
			} else {
				require.ErrorIs(t, err, attach.ErrConflict)
				require.ErrorContains(t, err, fmt.Sprintf("held by node %q", holder))
			}
		}
		require.Zero(t, a.Snapshot().Operations, "a refusal starts no backoff")
	})
}

func TestRepeatsNeedNoCall(t *testing.T) {
	bubble(t, attach.Config{}, func(t *testing.T, a *attacher, d *fake) {
		req := exclusive("n1")
		for _, step := range []struct {
			refresh bool
			calls   int
		}{{false, 1}, {false, 1}, {true, 11}} {
			req.Refresh = step.refresh
			require.NoError(t, errors.Join(together(10, func(int) error {
				metadata, err := a.Attach(t.Context(), req)
				if metadata["device"] != "/dev/v" {
					return fmt.Errorf("got %v, %w", metadata, err)
				}
				metadata["device"] = "each caller has its own copy"
				return err
			})...))
			require.Equal(t, step.calls, d.Calls().Attach)
		}
	})
}

func TestCallerThatGivesUpFailsNoOther(t *testing.T) {
	bubble(t, attach.Config{}, func(t *testing.T, a *attacher, _ *fake) {
		ctx, cancel := context.WithCancel(t.Context())
		first := background(func() error { return try(ctx, a, exclusive("n1")) })
		second := background(func() error { return try(t.Context(), a, exclusive("n1")) })
		third := background(func() error { return try(ctx, a, exclusive("n1")) })
		cancel()
		require.ErrorIs(t, <-first, context.Canceled)
		require.ErrorIs(t, <-third, context.Canceled)
		require.NoError(t, <-second)
	})
}

func TestCallsOnOneAttachmentKeepTheirOrder(t *testing.T) {
	bubble(t, attach.Config{}, func(t *testing.T, a *attacher, d *fake) {
		first := background(func() error { return try(t.Context(), a, exclusive("n1")) })
		second := background(func() error { return a.Detach(t.Context(), exclusive("n1")) })
		require.NoError(t, errors.Join(try(t.Context(), a, exclusive("n1")), <-first, <-second))
		require.Equal(t, attachtest.Calls{Attach: 2, Detach: 1}, d.Calls())
		require.Equal(t, attach.StateAttached, state(a, "n1"))
	})
}

func TestLateResultAfterForceDetach(t *testing.T) {
	for _, late := range []error{nil, errors.New("late"), attach.Final(errors.New("late"))} {
		synctest.Test(t, func(t *testing.T) {
			a, err := attach.New(funcs(func(context.Context) error { time.Sleep(time.Hour); return late }), attach.Config{})
			require.NoError(t, err)
			running := background(func() error { return try(t.Context(), a, exclusive("n1")) })
			detach := background(func() error { return a.Detach(t.Context(), exclusive("n1")) })
			waiting := background(func() error { return try(t.Context(), a, exclusive("n1")) })
			time.Sleep(30 * time.Minute)
			require.ErrorIs(t, try(t.Context(), a, exclusive("n2")), attach.ErrConflict, "a timer ended the hold")
			require.True(t, a.ForceDetach("v", "n1"))
			for _, result := range []<-chan error{waiting, detach, running} {
				require.ErrorIs(t, <-result, attach.ErrForced)
			}
			require.Zero(t, a.Snapshot())
			require.False(t, a.ForceDetach("v", "n1"))
		})
	}
}

func TestPanicAndGoexitLeaveDoubt(t *testing.T) {
	for _, end := range []func(){func() { panic(attach.Final(errors.New("no"))) }, runtime.Goexit} {
		synctest.Test(t, func(t *testing.T) {
			a, err := attach.New(funcs(func(context.Context) error { end(); return nil }), attach.Config{})
			require.NoError(t, err)
			background(func() error { return try(t.Context(), a, exclusive("n1")) })
			require.Equal(t, attach.StateUncertain, state(a, "n1"))
			require.Equal(t, 1, a.Snapshot().Records)
			require.Empty(t, a.Snapshot().Operations.Running)
		})
	}
}

func TestTimeoutOnMockClock(t *testing.T) {
	mock := clock.NewMock()
	a, err := attach.New(funcs(func(ctx context.Context) error {
		mock.Add(2 * time.Minute)
		<-ctx.Done()
		return ctx.Err()
	}), attach.Config{Clock: mock})
	require.NoError(t, err)
	require.ErrorIs(t, try(t.Context(), a, exclusive("n1")), context.DeadlineExceeded)
	require.Equal(t, attach.StateUncertain, state(a, "n1"))
	_, err = a.Verify(t.Context(), "")
	require.ErrorIs(t, err, errors.ErrUnsupported)
}

func TestDataIsNeverShown(t *testing.T) {
	var out bytes.Buffer
	logger := slog.New(slog.NewTextHandler(&out, nil))
	bubble(t, attach.Config{Logger: logger}, func(t *testing.T, a *attacher, d *fake) {
		require.NoError(t, d.SetFaults(attachtest.Faults{LostReplyRate: 1}))
		req := exclusive("n1")
		req.Data = "hunter2"
		err := try(t.Context(), a, req)
		fmt.Fprintf(&out, "%v %+v %#v %v", req, &req, req, err)
		for _, verb := range "dtfc" {
			fmt.Fprintf(&out, "%"+string(verb), req)
		}
		logger.Info("", "req", req)
		require.NoError(t, json.NewEncoder(&out).Encode([]any{req, a.Snapshot()}))
	})
	require.Contains(t, out.String(), "the driver failed")
	require.NotContains(t, out.String(), "hunter2")
}

func TestBadInput(t *testing.T) {
	_, err := attach.New[string](nil, attach.Config{})
	require.ErrorContains(t, err, "driver is nil")
	_, err = attach.New(funcs(nil), attach.Config{CallTimeout: -1})
	require.ErrorContains(t, err, "Config.CallTimeout")
	bubble(t, attach.Config{}, func(t *testing.T, a *attacher, d *fake) {
		require.ErrorContains(t, try(t.Context(), a, request{Volume: "v", Node: "n"}), "Mode")
		require.ErrorContains(t, a.Detach(t.Context(), exclusive("")), "Node is empty")
		require.ErrorContains(t, a.Restore(attach.Attachment{Volume: "v", Node: "n"}, attach.Attachment{Volume: "v", Node: "m", State: "?"}), "2 of 2")
		require.Zero(t, a.Snapshot())
		require.Zero(t, d.Calls())
	})
}

func TestDropStopsOnlyACallThatIsWaiting(t *testing.T) {
	bubble(t, attach.Config{}, func(t *testing.T, a *attacher, d *fake) {
		running, waiting := a.PrepareAttach(t.Context(), exclusive("n1")), a.PrepareDetach(t.Context(), exclusive("n1"))
		attached := background(func() error { _, err := running.Run(); return err })
		detached := background(func() error { _, err := waiting.Run(); return err })
		require.False(t, running.Drop())
		require.True(t, waiting.Drop())
		require.ErrorIs(t, <-detached, context.Canceled)
		require.NoError(t, <-attached)
		require.Equal(t, attachtest.Calls{Attach: 1}, d.Calls())
	})
}

func TestFinalErrorJoinedWithAnotherLeavesDoubt(t *testing.T) {
	refused := attach.Final(errors.New("refused"))
	for err, want := range map[error]attach.State{
		fmt.Errorf("wrapped: %w", refused):             "",
		errors.Join(refused, refused):                  "",
		errors.Join(context.DeadlineExceeded, refused): attach.StateUncertain,
	} {
		a, newErr := attach.New(funcs(func(context.Context) error { return err }), attach.Config{})
		require.NoError(t, newErr)
		require.Error(t, try(t.Context(), a, exclusive("n1")))
		require.Equal(t, want, state(a, "n1"), err)
	}
}

func TestCallThatIgnoresItsTimeoutIsOverdueAndTraced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		logger, log := logtest.New()
		var span string
		trace := func(ctx context.Context, name string, attrs ...slog.Attr) (context.Context, func(error)) {
			return ctx, func(err error) { span = fmt.Sprintf("%s %v %v", name, attrs, err) }
		}
		deaf := funcs(func(ctx context.Context) error { time.Sleep(time.Hour); return ctx.Err() })
		a, err := attach.New(deaf, attach.Config{CallTimeout: time.Second, Logger: logger, Trace: trace})
		require.NoError(t, err)
		result := background(func() error { return try(t.Context(), a, exclusive("n1")) })
		time.Sleep(10 * time.Minute)
		require.Equal(t, 10*time.Minute, a.OldestCall())
		require.Len(t, log.Lines("call=attach volume=v node=n1"), 1)
		require.Error(t, <-result)
		require.Equal(t, "attach [volume=v node=n1] context deadline exceeded", span)
	})
}
