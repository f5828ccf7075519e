//go:build linux

package parity_test

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/podrig/podrig/contrib/internal/testenv"
)

// play is a pod, and what is done to it. The first step begins when its manifest is written.
type play struct {
	Name  string     `json:"name"`
	Spec  v1.PodSpec `json:"spec"`
	Steps []step     `json:"steps"`
}

type step struct {
	// Tell has a line of shell for a container, or under CONTAINER.hook for its hook.
	Tell        map[string]string `json:"tell"`
	Delete      bool              `json:"delete"`
	KillSandbox bool              `json:"killSandbox"`

	// Until are texts that the answer has once the pod is at rest. The whole answer is compared.
	Until []string `json:"until"`
	// Hurried are events that a container has only seconds to write, before it is killed.
	Hurried []string `json:"hurried"`
	// AnyOrder says that different containers' events have no set order in this step.
	AnyOrder bool `json:"anyOrder"`
	// Differs is set where nodeagent is meant to give another answer than the kubelet.
	Differs *difference `json:"differs"`
}

type difference struct {
	// Documented quotes the words of docs/migrating/kubelet-pods.md that explain it.
	Documented string `json:"documented"`
	// Lines take the place of the kubelet's lines that have the same text before the colon.
	Lines []string `json:"lines"`
}

// ours turns the kubelet's answer into the one that nodeagent has to give.
func (s step) ours(kubelets string) string {
	if s.Differs == nil {
		return kubelets
	}
	lines := strings.Split(kubelets, "\n")
	for _, line := range s.Differs.Lines {
		key, _, _ := strings.Cut(line, ":")
		for i := range lines {
			if strings.HasPrefix(lines[i], key+":") {
				lines[i] = line
			}
		}
	}
	return strings.Join(lines, "\n")
}

// loadPlays returns the plays whose names match pattern.
func loadPlays(t *testing.T, pattern string) (plays []play) {
	wanted, err := regexp.Compile(pattern)
	require.NoError(t, err)
	files, _ := filepath.Glob("testdata/plays/*.yaml") // the pattern is valid
	for _, file := range files {
		var some []play
		readYAML(t, file, &some)
		plays = append(plays, slices.DeleteFunc(some, func(p play) bool { return !wanted.MatchString(p.Name) })...)
	}
	require.NotEmpty(t, plays, "no play matches %q", pattern)
	return plays
}

func readYAML[T any](t *testing.T, file string, into *T) {
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	require.NoError(t, yaml.UnmarshalStrict(text, into), file)
}

// manifest fills in what all plays share. Time limits that a play does not set are too long to matter.
func (p play) manifest(scripts, dir string) *v1.Pod {
	pod := &v1.Pod{Spec: *p.Spec.DeepCopy()}
	pod.APIVersion, pod.Kind, pod.Name = "v1", "Pod", p.Name
	spec := &pod.Spec
	spec.TerminationGracePeriodSeconds = cmp.Or(spec.TerminationGracePeriodSeconds, new(int64(3600)))
	spec.Volumes = []v1.Volume{
		{Name: "scripts", VolumeSource: v1.VolumeSource{HostPath: &v1.HostPathVolumeSource{Path: scripts}}},
		{Name: "play", VolumeSource: v1.VolumeSource{HostPath: &v1.HostPathVolumeSource{Path: dir}}},
	}
	for _, containers := range [][]v1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			c := &containers[i]
			c.Image = cmp.Or(c.Image, testenv.Image)
			if c.Command == nil {
				c.Command = []string{"/scripts/container"}
			}
			c.Env = []v1.EnvVar{{Name: "NAME", Value: c.Name}}
			c.VolumeMounts = []v1.VolumeMount{{Name: "scripts", MountPath: "/scripts", ReadOnly: true}, {Name: "play", MountPath: "/play"}}
			for _, probe := range []*v1.Probe{c.StartupProbe, c.LivenessProbe, c.ReadinessProbe} {
				if probe != nil {
					probe.PeriodSeconds, probe.TimeoutSeconds = 2, cmp.Or(probe.TimeoutSeconds, 600)
					probe.FailureThreshold = cmp.Or(probe.FailureThreshold, 1)
				}
			}
		}
	}
	return pod
}
