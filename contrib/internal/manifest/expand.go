package manifest

import (
	"errors"
	"regexp"
	"slices"

	v1 "k8s.io/api/core/v1"
)

// maxExpansion bounds what references add to a pod, since variables that double
// each other grow exponentially. It is twice what Linux lets a command take.
const maxExpansion = 4 << 20

var (
	reference       = regexp.MustCompile(`\$\$|\$\([^)]*\)`)
	errOverExpanded = errors.New("$(VAR) references expand to over 4 MiB")
)

// Expand resolves $(VAR) and $$ in env, command, args and probes' commands, as
// Kubernetes does: a variable sees the ones before it, and an unknown reference
// stays as it is.
func Expand(c v1.Container) (v1.Container, error) {
	budget := maxExpansion
	return expand(c, &budget)
}

func checkExpansion(pod *v1.Pod) error {
	budget := maxExpansion
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if _, err := expand(c, &budget); err != nil {
			return err
		}
	}
	return nil
}

func expand(c v1.Container, budget *int) (v1.Container, error) {
	vars := map[string]string{}
	resolve := func(match string) string {
		if match == "$$" {
			return "$"
		}
		value, known := vars[match[2:len(match)-1]]
		if *budget -= len(value); !known || *budget < 0 {
			return match
		}
		return value
	}
	c = *c.DeepCopy()
	for i := range c.Env {
		env := &c.Env[i]
		env.Value = reference.ReplaceAllStringFunc(env.Value, resolve)
		vars[env.Name] = env.Value
	}
	commands := [][]string{c.Command, c.Args}
	for _, p := range []*v1.Probe{c.StartupProbe, c.LivenessProbe, c.ReadinessProbe} {
		if p != nil && p.Exec != nil {
			commands = append(commands, p.Exec.Command)
		}
	}
	for _, words := range commands {
		for i, word := range words {
			words[i] = reference.ReplaceAllStringFunc(word, resolve)
		}
	}
	if *budget < 0 {
		return c, errOverExpanded
	}
	return c, nil
}
