package podruntest

import (
	"bytes"
	"context"
	"maps"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/admission"
	"github.com/podrig/podrig/pleg/podplan"
	"github.com/podrig/podrig/pleg/podrun"
)

// Node is the world as one process of the agent reaches it. Every call takes a few virtual
// milliseconds, and may meet a fault. Once the process has crashed, no new call has any effect.
type Node[C any] struct {
	// Runtime has hints, pulls and exec, and sandboxes in half of the runs. Its pods outlive the
	// agent. It is a [podrun.Host], with Machine and one [Device].
	Runtime      podrun.Runtime[C]
	Store        podrun.Store
	Machine      admission.Node
	ControlPlane ControlPlane[C]

	process *process[C]
}

// Do makes a call of your own, as to a volume driver, with the faults and crashes that the
// others meet. effect runs at most once, and not after Do has returned. Give call an Op of your own.
func (n *Node[C]) Do(ctx context.Context, call Call, effect func() error) error {
	return n.process.callUnlocked(ctx, call, effect)
}

// Alive ends when this process crashes or returns. The agent's own context ends then too, but also
// when it is asked to shut down. Fakes and rules of your own should ignore a dead process.
func (n *Node[C]) Alive() context.Context { return n.process.alive }

func newNode[C any](p *process[C]) *Node[C] {
	runtime, h := &Runtime[C]{machine: p.machine, caller: p}, host[C]{p}
	n := &Node[C]{Store: store[C]{p}, Machine: h, ControlPlane: ControlPlane[C]{p}, process: p}
	n.Runtime = struct {
		*Runtime[C]
		podrun.Host
	}{runtime, h}
	if p.sandboxed() {
		n.Runtime = struct {
			SandboxRuntime[C]
			podrun.Host
		}{runtime.WithSandboxes(), h}
	}
	return n
}

// ControlPlane says which pods should run, and is told how they are.
type ControlPlane[C any] struct{ process *process[C] }

// Pods returns every pod that should run. They are read-only.
func (c ControlPlane[C]) Pods(ctx context.Context) ([]podrun.Pod[C], error) {
	var pods []podrun.Pod[C]
	if err := c.process.call(ctx, Call{Op: OpPods}, func() error { pods = c.process.wantedPods(); return nil }); err != nil {
		return nil, err
	}
	return pods, nil
}

// Report delivers a status, and fits [podrun.Config.Report]. The rules read the pod's ID and
// Version, Gone, the phase, Ready, and each container's state with its current and last instance.
func (c ControlPlane[C]) Report(ctx context.Context, r podrun.Report[C]) error {
	return c.process.call(ctx, Call{Op: OpReport, Pod: r.Pod.ID}, func() error { c.process.receive(r); return nil })
}

func (w *World[C]) receive(r podrun.Report[C]) {
	// To keep the story short, it leaves out a pod's first steps.
	if last := w.reports[r.Pod.ID]; summarize(r) != summarize(last) && (last.Status.Phase != "" || summarize(r) != string(podplan.Pending)) {
		w.note("%s is reported as %s", r.Pod.ID, summarize(r))
	}
	w.reports[r.Pod.ID] = r
	l := w.lives[lifeKey{r.Pod.ID, r.Pod.Version}]
	if l == nil {
		return
	}
	if r.Gone {
		w.checkGone(l)
		return
	}
	w.checkReport(l, r.Status)
	l.status = r.Status
	for _, c := range r.Status.Containers {
		for _, shown := range []podplan.Run{c.Current, c.Last} {
			if run := w.runs[shown.ID]; run != nil && !run.forgotten && !shown.FinishedAt.IsZero() {
				run.reported = true
			}
		}
	}
}

type store[C any] struct{ *process[C] }

func (s store[C]) Load(ctx context.Context) (map[string][]byte, error) {
	var records map[string][]byte
	if err := s.call(ctx, Call{Op: OpLoad}, func() error { records = maps.Clone(s.records); return nil }); err != nil {
		return nil, err
	}
	return records, nil
}

func (s store[C]) Save(ctx context.Context, key string, record []byte) error {
	return s.call(ctx, Call{Op: OpSave, ID: key}, func() error { s.records[key] = bytes.Clone(record); return nil })
}

func (s store[C]) Delete(ctx context.Context, key string) error {
	return s.call(ctx, Call{Op: OpDelete, ID: key}, func() error { delete(s.records, key); return nil })
}

// The machine is large, so that it is sampled rarely while there is no pressure.
const (
	capacity     = 1 << 40 // of memory, and of disk
	scarce       = 80 << 20
	storageLimit = 1 << 30 // of each pod
)

var podUsage = eviction.Usage{Memory: 15 << 20, Local: eviction.DiskUsage{Bytes: 15 << 20}}

type host[C any] struct{ p *process[C] }

func (h host[C]) Node() admission.Node            { return h }
func (h host[C]) Allocatable() eviction.Resources { return eviction.Resources{Device: 1} }

func (h host[C]) Observe(ctx context.Context, resource eviction.Resource) (eviction.Observation, error) {
	return read(ctx, h.p, Call{Op: OpObserve, ID: string(resource)}, func() (eviction.Observation, error) {
		return h.p.host.Observe(ctx, resource)
	})
}

func (h host[C]) Usage(ctx context.Context, resource eviction.Resource, pods []eviction.Pod) (map[string]eviction.Usage, error) {
	return read(ctx, h.p, Call{Op: OpMeasure, ID: string(resource)}, func() (map[string]eviction.Usage, error) {
		return h.p.host.Usage(ctx, resource, pods)
	})
}

func (h host[C]) StorageUsage(ctx context.Context, pods []eviction.Pod) (map[string]eviction.Storage, error) {
	return read(ctx, h.p, Call{Op: OpMeasure}, func() (map[string]eviction.Storage, error) {
		return h.p.host.StorageUsage(ctx, pods)
	})
}

// read makes a call that changes nothing. An answer that is lost does not reach the caller.
func read[C, T any](ctx context.Context, p *process[C], c Call, get func() (T, error)) (T, error) {
	var answer, none T
	err := p.call(ctx, c, func() (err error) {
		answer, err = get()
		return err
	})
	if err != nil {
		return none, err
	}
	return answer, nil
}
