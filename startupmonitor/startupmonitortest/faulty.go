package startupmonitortest

import (
	"context"

	"github.com/podrig/podrig/startupmonitor"
)

// NewFaultyStore wraps a store. Before each call, it hands fault the method's name,
// such as "SetRecord". If fault returns an error, the call fails with it and
// does not reach the store.
func NewFaultyStore(store startupmonitor.Store, fault func(method string) error) startupmonitor.Store {
	return faultyStore{store, fault}
}

type faultyStore struct {
	store startupmonitor.Store
	fault func(method string) error
}

// Recover reaches only a store that is a [startupmonitor.Recoverer].
func (f faultyStore) Recover(ctx context.Context) error {
	store, ok := f.store.(startupmonitor.Recoverer)
	if !ok {
		return nil
	}
	if err := f.fault("Recover"); err != nil {
		return err
	}
	return store.Recover(ctx)
}

func (f faultyStore) Live(ctx context.Context) (startupmonitor.Live, error) {
	if err := f.fault("Live"); err != nil {
		return startupmonitor.Live{}, err
	}
	return f.store.Live(ctx)
}

func (f faultyStore) Record(ctx context.Context, revision int) (startupmonitor.Record, error) {
	if err := f.fault("Record"); err != nil {
		return startupmonitor.Record{}, err
	}
	return f.store.Record(ctx, revision)
}

func (f faultyStore) SetRecord(ctx context.Context, revision int, record startupmonitor.Record) error {
	if err := f.fault("SetRecord"); err != nil {
		return err
	}
	return f.store.SetRecord(ctx, revision, record)
}

func (f faultyStore) Promote(ctx context.Context, watched startupmonitor.Live) error {
	if err := f.fault("Promote"); err != nil {
		return err
	}
	return f.store.Promote(ctx, watched)
}

func (f faultyStore) FallbackTarget(ctx context.Context, revision int) (int, error) {
	if err := f.fault("FallbackTarget"); err != nil {
		return 0, err
	}
	return f.store.FallbackTarget(ctx, revision)
}

func (f faultyStore) FallBack(ctx context.Context, watched startupmonitor.Live, reason, message string) (startupmonitor.Live, error) {
	if err := f.fault("FallBack"); err != nil {
		return startupmonitor.Live{}, err
	}
	return f.store.FallBack(ctx, watched, reason, message)
}

func (f faultyStore) RemoveMonitor(ctx context.Context, live startupmonitor.Live) error {
	if err := f.fault("RemoveMonitor"); err != nil {
		return err
	}
	return f.store.RemoveMonitor(ctx, live)
}
