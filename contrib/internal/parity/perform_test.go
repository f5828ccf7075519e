//go:build linux

package parity_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const (
	stepTimeout = 4 * time.Minute // it only ends a play that has gone wrong
	tries       = 4
)

// restTime says how long an answer to a step has to stay the same to count. Zero means that it never does.
type restTime func(step int, answer string) time.Duration

// performance is one run of a play.
type performance struct {
	play
	*node
	t       *testing.T
	dir     string // the containers' /play
	pipes   map[string]*os.File
	told    int // events that earlier answers have
	deleted bool
}

// perform returns the answers to a play's steps, up to the first that never comes to rest.
// A play that loses a race with one of its own time limits is repeated.
func (n *node) perform(t *testing.T, p play, rest restTime) (answers []string) {
	for range tries {
		var tooSlow bool
		if answers, tooSlow = n.performOnce(t, p, rest); !tooSlow {
			return answers
		}
		t.Logf("%s is repeated, in case the machine was too slow:\n%s", p.Name, answers[len(answers)-1])
		p.Name += "-again"
		if deadline := p.Spec.ActiveDeadlineSeconds; deadline != nil {
			p.Spec.ActiveDeadlineSeconds = new(*deadline * 2)
		}
	}
	t.Errorf("%d tries were too slow", tries)
	return answers
}

func (n *node) performOnce(t *testing.T, p play, rest restTime) (answers []string, tooSlow bool) {
	// The pod outlives its play, and this folder goes with the namespaces.
	dir, err := os.MkdirTemp(os.Getenv("PODRIG_SANDBOX"), p.Name)
	require.NoError(t, err)
	run := &performance{play: p, node: n, t: t, dir: dir, pipes: map[string]*os.File{}}
	run.begin()
	for i, s := range p.Steps {
		run.act(s)
		early := i < len(p.Steps)-1 // a pod's deadline is for its last step
		got, rested := run.await(s, func(answer string) time.Duration { return rest(i, answer) }, early)
		answers = append(answers, got)
		if !rested {
			t.Errorf("step %d does not come to rest with %q:\n%s", i+1, s.Until, got)
			break
		}
		if early && run.pastDeadline(got) || !hasAll(got, s.Hurried) {
			return answers, true
		}
	}
	return answers, false
}

func hasAll(answer string, texts []string) bool {
	return !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(answer, text) })
}

func (p *performance) pastDeadline(answer string) bool {
	return p.Spec.ActiveDeadlineSeconds != nil && (strings.Contains(answer, "DeadlineExceeded") || strings.Contains(answer, "SIGTERM"))
}

func (p *performance) file() string { return filepath.Join(p.manifests, p.Name+".json") }

func (p *performance) begin() {
	for _, c := range slices.Concat(p.Spec.InitContainers, p.Spec.Containers) {
		for _, name := range []string{c.Name, c.Name + ".hook"} {
			path := filepath.Join(p.dir, name)
			require.NoError(p.t, syscall.Mkfifo(path, 0o600))
			pipe, err := os.OpenFile(path, os.O_RDWR, 0)
			require.NoError(p.t, err)
			p.t.Cleanup(func() { _ = pipe.Close() })
			p.pipes[name] = pipe
		}
	}
	require.NoError(p.t, os.WriteFile(filepath.Join(p.dir, "events"), nil, 0o600))
	scripts, err := filepath.Abs("testdata/scripts")
	require.NoError(p.t, err)
	text, err := json.Marshal(p.manifest(scripts, p.dir))
	require.NoError(p.t, err)
	draft := filepath.Join(p.dir, "draft")
	require.NoError(p.t, os.WriteFile(draft, text, 0o600))
	require.NoError(p.t, os.Rename(draft, p.file()))
}

func (p *performance) act(s step) {
	for name, line := range s.Tell {
		_, err := fmt.Fprintln(p.pipes[name], line)
		require.NoError(p.t, err, "telling %s", name)
	}
	if s.Delete {
		require.NoError(p.t, os.Remove(p.file()))
		p.deleted = true
	}
	if s.KillSandbox {
		seen, err := p.look(p.t.Context(), p.Name)
		require.NoError(p.t, err)
		out, err := exec.CommandContext(p.t.Context(), "ctr", "--namespace", "k8s.io", "task", "kill", "--signal", "KILL", seen.sandbox).CombinedOutput()
		require.NoError(p.t, err, "%s", out)
	}
}

// await returns the answer once the pod is at rest, or has run into a deadline that came early.
func (p *performance) await(s step, rest func(answer string) time.Duration, early bool) (last string, rested bool) {
	var since time.Time
	for begun := time.Now(); time.Since(begun) < stepTimeout; time.Sleep(poll) {
		seen, err := p.look(p.t.Context(), p.Name)
		if err != nil { // the agent is starting
			last = err.Error()
			continue
		}
		if p.deleted {
			seen.status = nil // a kubelet does not list a static pod that is being deleted
		}
		events := p.newEvents()
		if s.AnyOrder {
			events = byContainer(events)
		}
		if now := answer(events, seen.running, seen.status); now != last {
			last, since = now, time.Now()
		}
		if needed := rest(last); needed > 0 && time.Since(since) >= needed || early && p.pastDeadline(last) {
			p.told += len(events)
			return last, true
		}
	}
	return last, false
}

func (p *performance) newEvents() []string {
	text, err := os.ReadFile(filepath.Join(p.dir, "events"))
	require.NoError(p.t, err)
	lines := strings.Split(string(text), "\n")
	return lines[p.told : len(lines)-1]
}
