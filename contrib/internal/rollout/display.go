//go:build unix

package rollout

import (
	"fmt"
	"io"
	"log/slog"
	"strings"
	"time"
	"unicode"

	"github.com/podrig/podrig/startupmonitor"
)

// display prints a rollout's progress, a line for each change.
type display struct {
	out, errOut io.Writer
	lastCheck   string
}

func (d *display) say(format string, args ...any) {
	fmt.Fprintln(d.out, oneLine(fmt.Sprintf(format, args...)))
}

func (d *display) warn(format string, args ...any) {
	fmt.Fprintln(d.errOut, "nodeagent rollout: warning:", oneLine(fmt.Sprintf(format, args...)))
}

// warnings is the logger of the store and the monitor. It tells of files that were
// set aside, and of writes that failed.
func (d *display) warnings() *slog.Logger {
	return slog.New(slog.NewTextHandler(d.errOut, &slog.HandlerOptions{Level: slog.LevelWarn}))
}

// oneLine keeps a pod's text from breaking the layout or driving the terminal.
func oneLine(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}

func seconds(d time.Duration) string { return fmt.Sprintf("%.1fs", d.Seconds()) }

func (d *display) hooks() startupmonitor.Hooks {
	return startupmonitor.Hooks{
		OnStart: func(now startupmonitor.Snapshot) {
			d.say("%8s  watching attempt %d (deadline %s)", seconds(now.Spent), now.Attempt, seconds(now.Deadline))
		},
		OnProgress: func(m startupmonitor.Milestone, deadline time.Duration) {
			d.say("%8s  %s (deadline %s)", seconds(m.At), m.Name, seconds(deadline))
		},
		OnCheck: func(now startupmonitor.Snapshot, _ time.Duration, _ error) {
			line := "not ready: " + why(now.Reason, now.Message)
			if now.Ready {
				line = "ready"
			} else if now.Blind {
				line = "cannot see the pod: " + now.Message
			}
			if line != d.lastCheck {
				d.lastCheck = line
				d.say("%8s  %s", seconds(now.Spent), line)
			}
		},
	}
}

func why(reason, message string) string { return strings.TrimSuffix(reason+": "+message, ": ") }

func (d *display) result(o startupmonitor.Result, reportOnly bool) {
	if reportOnly {
		d.say("report only: revision %d is left as it is; otherwise:", o.Revision)
	}
	switch o.Outcome {
	case startupmonitor.OutcomePromoted:
		d.say("promoted revision %d after %s", o.Revision, seconds(o.Spent))
	case startupmonitor.OutcomeFellBack:
		d.say("fell back to revision %d: revision %d failed after %s: %s", o.LiveRevision, o.Revision, seconds(o.Spent), why(o.Reason, o.Message))
	case startupmonitor.OutcomeNoFallback:
		d.say("nothing to fall back to: revision %d failed after %s: %s", o.Revision, seconds(o.Spent), why(o.Reason, o.Message))
	case startupmonitor.OutcomeRefused:
		d.refused(o.Revision)
	case startupmonitor.OutcomeSuperseded:
		d.say("superseded: another install has made revision %d live", o.LiveRevision)
	}
	if o.Blind && (o.Outcome == startupmonitor.OutcomeFellBack || o.Outcome == startupmonitor.OutcomeNoFallback) {
		d.say("the pod could not be seen, so revision %d may be healthy; --blind-grace allows for such time", o.Revision)
	}
}

func (d *display) refused(revision int) {
	d.say("refused: revision %d has used up its attempts; change the manifest, or run with --clear %d in place of --manifest", revision, revision)
}
