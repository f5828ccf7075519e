package podrun

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/podrig/podrig/internal/bounded"
	"github.com/podrig/podrig/internal/guard"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/podplan"
)

// maxEvents is how many events are kept for each pod.
const maxEvents = 20

// Event is a step in a pod's life. It has no command, variable, URL or output of a container.
type Event struct {
	// Reason is the kubelet's where it has one, such as Started, Killing, BackOff or Unhealthy.
	Reason    string    `json:"reason"`
	Message   string    `json:"message"`
	Container string    `json:"container,omitempty"`
	Warning   bool      `json:"warning,omitempty"`
	Time      time.Time `json:"time"`  // when it last happened
	Count     int       `json:"count"` // how often it has
}

// event keeps and logs an event. One that repeats is counted, and logged once.
func (w *worker[C]) event(e Event) {
	e.Message = bounded.Text(e.Message, 512)
	e.Time, e.Count = w.cfg.Clock.Now(), 1
	w.mu.Lock()
	events, s := w.entry.events, w.entry.shown
	same := func(old Event) bool {
		return old.Reason == e.Reason && old.Message == e.Message && old.Container == e.Container
	}
	repeats := false
	if i := slices.IndexFunc(events, same); i >= 0 {
		e.Count += events[i].Count
		repeats = e.Warning && i >= len(events)-4
		events = slices.Delete(events, i, i+1)
	} else if len(events) == maxEvents {
		events = slices.Delete(events, 0, 1)
	}
	w.entry.events = append(events, e)
	w.mu.Unlock()

	if !repeats {
		level, attrs := slog.LevelInfo, append(s.attrs(), slog.String("reason", e.Reason))
		if e.Warning {
			level = slog.LevelWarn
		}
		if e.Container != "" {
			attrs = append(attrs, slog.String("container", e.Container))
		}
		w.cfg.Logger.LogAttrs(context.Background(), level, e.Message, attrs...)
	}
	if hook := w.cfg.OnEvent; hook != nil && !w.stray {
		guard.Hook(w.cfg.Logger, "OnEvent", func() { hook(s.Pod, e) })
	}
}

// tellChanges tells what a step has found.
func (w *worker[C]) tellChanges(before podplan.Observed, plan podplan.Plan) {
	after := plan.Observed
	switch {
	case w.stepped || after.Ending.Kind != "":
	case slices.ContainsFunc(slices.Collect(maps.Values(after.Containers)), func(h podplan.History) bool { return h.Current.ID != "" }):
		w.event(Event{Reason: "Adopted", Message: "The pod is taken over as it is."})
	default:
		w.event(Event{Reason: "Admitted", Message: "The pod has room on the node."})
	}
	first := !w.stepped
	w.stepped = true
	if before.Ending.Kind == podplan.EndPaused && after.Ending.Kind == "" {
		w.event(Event{Reason: "Resumed", Message: "The pod starts again."})
	}
	if after.Ending.Reason == "DeadlineExceeded" && before.Ending.Reason != after.Ending.Reason {
		w.event(Event{Reason: after.Ending.Reason, Message: after.Ending.Message, Warning: true})
	}
	for _, name := range slices.Sorted(maps.Keys(after.Containers)) {
		old, now := before.Containers[name].Current, after.Containers[name].Current
		if old.ID != now.ID && !now.StartedAt.IsZero() && !first {
			w.event(Event{Container: name, Reason: "Started", Message: "Started container " + name})
		}
		if now.State == pleg.StateExited && (old.ID != now.ID || old.State != now.State) {
			w.event(Event{Container: name, Reason: "Exited", Message: fmt.Sprintf("Container %s exited with %d (%s)", name, now.ExitCode, now.Reason)})
		}
	}
}

// tellStatus tells how status differs from the pod's last.
func (w *worker[C]) tellStatus(status Status) {
	w.mu.Lock()
	old := w.entry.status
	w.mu.Unlock()
	for _, c := range status.Containers {
		if c.Reason == old.Container(c.Name).Reason {
			continue
		}
		switch c.Reason {
		case "CrashLoopBackOff":
			w.event(Event{Container: c.Name, Reason: "BackOff", Message: "Back-off restarting failed container " + c.Name, Warning: true})
		case "ImagePullBackOff":
			w.event(Event{Container: c.Name, Reason: "BackOff", Message: "Back-off pulling the image of container " + c.Name, Warning: true})
		}
	}
	switch {
	case w.stray:
	case status.Finished() && !old.Finished():
		w.event(Event{Reason: string(status.Phase), Message: fmt.Sprintf("The pod's phase is %s.", status.Phase)})
	case status.Ready() && !old.Ready():
		w.event(Event{Reason: "Ready", Message: "The pod is ready."})
	case old.Ready() && !status.Ready():
		w.event(Event{Reason: "NotReady", Message: "The pod is not ready: " + status.Condition(podplan.Ready).Message})
	}
}

func (w *worker[C]) tellBegun(a podplan.Action) {
	switch {
	case a.Kind == podplan.ActionPreStop:
		w.event(Event{Container: a.Container, Reason: "PreStop", Message: fmt.Sprintf("Running the preStop hook of container %s: %s", a.Container, a.Reason)})
	case a.Kind == podplan.ActionStop:
		w.event(Event{Container: a.Container, Reason: "Killing", Message: fmt.Sprintf("Stopping container %s: %s", a.Container, a.Reason)})
	case a.Kind == podplan.ActionStartSandbox && a.Attempt > 0:
		w.event(Event{Reason: "SandboxChanged", Message: "The pod's sandbox is replaced."})
	}
}

// failureReasons are the kubelet's.
var failureReasons = map[podplan.ActionKind]string{
	podplan.ActionPrepareVolumes: "FailedMount",
	podplan.ActionStartSandbox:   "FailedCreatePodSandBox",
	podplan.ActionStart:          "Failed",
	podplan.ActionPostStart:      "FailedPostStartHook",
	podplan.ActionPreStop:        "FailedPreStopHook",
	podplan.ActionStop:           "FailedKillPod",
	podplan.ActionRemove:         "FailedRemove",
	podplan.ActionStopSandbox:    "FailedKillPod",
	podplan.ActionRemoveSandbox:  "FailedRemove",
	podplan.ActionReleaseVolumes: "FailedUnMount",
}

func (w *worker[C]) tellFailed(a podplan.Action, err error) {
	if panicked := (*guard.PanicError)(nil); errors.As(err, &panicked) {
		w.cfg.Logger.Error("a call panicked", "pod", w.shownOf(w.entry).title(), "err", err, "stack", string(panicked.Stack))
	}
	w.event(Event{Container: a.Container, Reason: failureReasons[a.Kind], Message: fmt.Sprintf("Error in %s: %v", a, err), Warning: true})
}
