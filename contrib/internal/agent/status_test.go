//go:build unix

package agent

import (
	"testing"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"

	"github.com/podrig/podrig/contrib/internal/manifest"
)

func TestAPodStaysInitializedWithoutItsInitContainer(t *testing.T) {
	spec := v1.PodSpec{InitContainers: []v1.Container{{Name: "init"}}, Containers: []v1.Container{{Name: "app"}}}
	p := newPod(manifest.Pod{Pod: &v1.Pod{Spec: spec}})
	for status, want := range map[string]bool{
		"s0=running":                         false,
		"s0=running app0@s0=running":         true,
		"s0=exited s1=running app0@s0=exit1": false,
	} {
		assert.Contains(t, p.render(statusOf(status)).Status.Conditions, condition(v1.PodInitialized, want), status)
	}
}
