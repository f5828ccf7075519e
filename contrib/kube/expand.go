package kube

import (
	"errors"
	"strings"

	v1 "k8s.io/api/core/v1"
)

// maxExpansion bounds what references add to a container, since variables that double
// each other grow exponentially. It is twice what Linux lets a command take.
const maxExpansion = 4 << 20

var errOverExpanded = errors.New("$(VAR) references expand to over 4 MiB")

// expander replaces $(VAR) and $$ as Kubernetes does, in one pass over each text.
type expander struct {
	vars   map[string]string
	added  int // the bytes that references have added so far
	missed int // how many have found no value, or an empty one
}

// expand leaves an unknown reference as it is, and so every one past the limit.
func (e *expander) expand(text string) string {
	var out strings.Builder
	lastCloser := strings.LastIndexByte(text, ')')
	for i := 0; i < len(text); {
		rest := text[i:]
		switch {
		case strings.HasPrefix(rest, "$$"):
			out.WriteByte('$')
			i += 2
		case strings.HasPrefix(rest, "$(") && i < lastCloser:
			reference := rest[:strings.IndexByte(rest, ')')+1]
			out.WriteString(e.valueOf(reference))
			i += len(reference)
		default:
			out.WriteByte(text[i])
			i++
		}
	}
	return out.String()
}

func (e *expander) valueOf(reference string) string {
	value, known := e.vars[reference[2:len(reference)-1]]
	if value == "" {
		e.missed++
	}
	if !known || e.err() != nil {
		return reference
	}
	e.added += len(value)
	return value
}

func (e *expander) expandAll(words []string) []string {
	var out []string
	for _, word := range words {
		out = append(out, e.expand(word))
	}
	return out
}

func (e *expander) err() error {
	if e.added > maxExpansion {
		return errOverExpanded
	}
	return nil
}

// withProbesExpanded returns a copy of c in which its probes' commands are expanded. As on a
// kubelet, they see only the variables that the manifest spells out, and any other is empty.
func (e *expander) withProbesExpanded(c *v1.Container) *v1.Container {
	c = c.DeepCopy()
	e.vars = map[string]string{}
	for _, variable := range c.Env {
		e.vars[variable.Name] = e.expand(variable.Value)
	}
	for _, p := range []*v1.Probe{c.StartupProbe, c.LivenessProbe, c.ReadinessProbe} {
		if p != nil && p.Exec != nil {
			p.Exec.Command = e.expandAll(p.Exec.Command)
		}
	}
	return c
}
