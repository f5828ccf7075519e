package podrun

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"time"

	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/podplan"
)

// storeFormat is the version of a record. docs/podrun-store.md describes it.
const storeFormat = 1

// storeTimeout limits a call of the Store, which a stop may be waiting for.
const storeTimeout = 10 * time.Second

// record is what is stored of a pod.
type record[C any] struct {
	Format int `json:"format"`
	// Sequence orders the records of one store by when they were saved.
	Sequence uint64 `json:"sequence,omitempty"`
	Pod      Pod[C] `json:"pod"`
	// Versions are those of the containers that state none.
	Versions map[string]string `json:"versions,omitempty"`
	state
}

// state is the part of a record that changes as the pod runs.
type state struct {
	Observed podplan.Observed `json:"observed"`
	// Stopped says that the pod has ended or is paused, and that nothing is left to stop.
	Stopped bool `json:"stopped,omitempty"`
	// Deleted says that the pod is to be removed. The record stays until that has been reported.
	Deleted bool `json:"deleted,omitempty"`
	// Pulling names the containers whose start has not got past its pull. It is kept only for
	// a runtime that forgets its containers with the agent.
	Pulling map[string]bool `json:"pulling,omitempty"`
}

var recordKey = regexp.MustCompile(`^pod-[0-9a-f]{24}$`)

func keyOf(id pleg.PodID) string { return "pod-" + digest([]byte(id)) }

// Import stores a pod that another agent ran, with what that agent knew of it, for the
// next [New] to take over. It takes the place of any record of that pod. A pod that the
// runtime still shows in full needs no Import: it is adopted as it is.
func Import[C any](ctx context.Context, store Store, pod Pod[C], seen podplan.Observed) error {
	data, err := json.Marshal(record[C]{Format: storeFormat, Pod: pod, state: state{Observed: seen}})
	if err != nil {
		return err
	}
	return store.Save(ctx, keyOf(pod.ID), data)
}

var errNewerFormat = errors.New("a later release wrote it")

// load takes over the stored pods. A damaged record costs only its own pod's history. One that
// is whole and cannot be used is an error, since going on would run finished jobs again.
func (r *Runner[C]) load() error {
	var records map[string][]byte
	err := r.call(context.Background(), "Store.Load", r.cfg.CallTimeout, nil, func(ctx context.Context) (err error) {
		records, err = r.store.Load(ctx)
		return err
	})
	if err != nil {
		return fmt.Errorf("podrun: loading the store: %w", err)
	}
	for _, key := range slices.Sorted(maps.Keys(records)) {
		if !recordKey.MatchString(key) { // the program keeps something of its own there
			continue
		}
		var head struct {
			Format int `json:"format"`
		}
		if json.Unmarshal(records[key], &head) != nil || head.Format < 1 {
			r.cfg.Logger.Error("a pod's record is damaged or too large, so the pod is taken as the runtime shows it", "key", key)
			continue
		}
		err := errNewerFormat
		if head.Format <= storeFormat {
			err = r.restore(key, records[key])
		}
		if err != nil {
			return fmt.Errorf("podrun: the record %s, of format %d, cannot be used: %w", key, head.Format, err)
		}
	}
	if r.cfg.Volumes != nil {
		var active []Pod[C]
		for _, id := range slices.Sorted(maps.Keys(r.pods)) {
			if e := r.pods[id]; !e.stopped {
				active = append(active, e.shown.Pod)
			}
		}
		r.cfg.Volumes.Restore(active)
	}
	return nil
}

func (r *Runner[C]) restore(key string, data []byte) error {
	var rec record[C]
	if err := json.Unmarshal(data, &rec); err != nil {
		return err
	}
	if key != keyOf(rec.Pod.ID) {
		return errors.New("it holds another pod than its key says")
	}
	s, err := newSpec(rec.Pod, nil)
	if err != nil {
		return err
	}
	if rec.Versions != nil {
		s.versions = rec.Versions
	}
	e := r.addLocked(s)
	e.restored, e.stopped, e.sequence = true, rec.Stopped, rec.Sequence
	r.saves.Store(max(r.saves.Load(), rec.Sequence))
	e.finished = rec.Stopped && rec.Observed.Final != ""
	e.worker.state = rec.state //planted:second-start-after-restart
	e.worker.saved, err = fingerprint(s, rec.state)
	e.status = podplan.Describe(r.planOf(s), rec.Observed, r.cfg.Clock.Now())
	if e.finished {
		ended := *s
		ended.ended = true
		e.shown = &ended
	}
	if rec.Deleted {
		e.want, e.deletion = nil, &deletion{grace: rec.Observed.Ending.Grace}
	}
	return err
}

// fingerprint tells whether a record has changed, without encoding the pod.
func fingerprint[C any](s *spec[C], st state) (string, error) {
	data, err := json.Marshal(st)
	return s.sum + digest(data), err
}

// save stores the pod's record if it has changed.
func (w *worker[C]) save(ctx context.Context, s *spec[C]) error {
	sum, err := fingerprint(s, w.state)
	if err != nil || sum == w.saved && !w.unsure || w.stray {
		return err
	}
	data, err := json.Marshal(record[C]{storeFormat, w.saves.Add(1), s.Pod, s.versions, w.state})
	if err != nil {
		return err
	}
	err = w.callStore(ctx, w.entry, "Store.Save", func(ctx context.Context) error {
		return w.store.Save(ctx, keyOf(s.ID), data)
	})
	if err != nil {
		w.unsure = true
		return fmt.Errorf("saving the pod's record: %w", err)
	}
	w.saved, w.unsure = sum, false
	return nil
}

// callStore makes a call for a pod's key once no other is in progress.
func (r *Runner[C]) callStore(ctx context.Context, e *entry[C], name string, f func(context.Context) error) error {
	return r.call(ctx, name, storeTimeout, e, func(ctx context.Context) error {
		return e.exclusively(ctx, func() error { return f(ctx) })
	})
}
