package kube

import (
	"errors"
	"strings"
)

// maxExpansion bounds what references add to a container, since variables that double
// each other grow exponentially. It is twice what Linux lets a command take.
const maxExpansion = 4 << 20

var errOverExpanded = errors.New("$(VAR) references expand to over 4 MiB")

// expander replaces $(VAR) and $$ as Kubernetes does, in one pass over each text.
type expander struct {
	vars  map[string]string
	added int // the bytes that references have added so far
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
