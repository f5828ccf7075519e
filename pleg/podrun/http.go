package podrun

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
)

// Handler answers GET at any path, with no secret of a pod's:
//
//	/            the table of pods that kubectl would print
//	/?pod=NAME   what that pod is waiting for, and its events; NAME is its ID, name or namespace/name
//
// With format=json, or an Accept header that asks for JSON, the first is a [Snapshot] and the
// second a list of [Explanation], since a pod that is being replaced shares its name.
func (r *Runner[C]) Handler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.Method != http.MethodGet && req.Method != http.MethodHead {
			w.Header().Set("Allow", "GET, HEAD")
			http.Error(w, "only GET is served", http.StatusMethodNotAllowed)
			return
		}
		name := req.URL.Query().Get("pod")
		pods := r.explainAll()
		if name != "" {
			pods = slices.DeleteFunc(pods, func(x Explanation) bool {
				return string(x.ID) != name && x.Name != name && !strings.HasSuffix(x.Name, "/"+name)
			})
			if len(pods) == 0 {
				http.Error(w, fmt.Sprintf("no pod is named %q", name), http.StatusNotFound)
				return
			}
		}
		asJSON := req.URL.Query().Get("format") == "json" || strings.Contains(req.Header.Get("Accept"), "application/json")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		if asJSON {
			w.Header().Set("Content-Type", "application/json")
		}
		// An error in writing means that the client has left.
		switch now := r.cfg.Clock.Now(); {
		case asJSON && name == "":
			_ = json.NewEncoder(w).Encode(r.Snapshot())
		case asJSON:
			_ = json.NewEncoder(w).Encode(pods)
		case name == "":
			writeTable(w, pods, now)
		default:
			for _, x := range pods {
				writeStory(w, x, now)
			}
		}
	})
}

func writeTable(w io.Writer, pods []Explanation, now time.Time) {
	table := tabwriter.NewWriter(w, 0, 8, 3, ' ', 0)
	fmt.Fprintln(table, "NAME\tREADY\tSTATUS\tRESTARTS\tAGE")
	for _, x := range pods {
		fmt.Fprintf(table, "%s\t%d/%d\t%s\t%d\t%s\n", printable(x.Name), x.Ready, x.Containers, printable(x.State), x.Restarts, age(x.StartTime, now))
	}
	_ = table.Flush()
}

func writeStory(w io.Writer, x Explanation, now time.Time) {
	fmt.Fprintf(w, "%s\n\n", printable(x.Why))
	table := tabwriter.NewWriter(w, 0, 8, 3, ' ', 0)
	fmt.Fprintln(table, "AGE\tTYPE\tREASON\tMESSAGE")
	for _, e := range x.Events {
		when, kind := age(e.Time, now), "Normal"
		if e.Count > 1 {
			when += fmt.Sprintf(" (x%d)", e.Count)
		}
		if e.Warning {
			kind = "Warning"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", when, kind, printable(e.Reason), printable(e.Message))
	}
	_ = table.Flush()
	fmt.Fprintln(w)
}

// printable keeps a name or a runtime's message from breaking the table, or from driving a terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}

func age(since, now time.Time) string {
	switch d := max(now.Sub(since), 0); {
	case since.IsZero():
		return "-"
	case d < 2*time.Minute:
		return fmt.Sprintf("%ds", d/time.Second)
	case d < 2*time.Hour:
		return fmt.Sprintf("%dm", d/time.Minute)
	case d < 48*time.Hour:
		return fmt.Sprintf("%dh", d/time.Hour)
	default:
		return fmt.Sprintf("%dd", d/(24*time.Hour))
	}
}
