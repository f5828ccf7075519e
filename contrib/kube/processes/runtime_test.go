//go:build unix

package processes_test

import (
	"context"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podrig/podrig/contrib/kube"
	"github.com/podrig/podrig/contrib/kube/processes"
	"github.com/podrig/podrig/contrib/process"
	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/pleg/podplan"
	"github.com/podrig/podrig/pleg/podrun"
)

func start(t *testing.T) (*processes.Runtime, *podrun.Runner[kube.Spec]) {
	runtime, err := processes.Open(t.Context(), t.TempDir(), processes.Config{Process: process.Config{MaxLogBytes: 64}})
	require.NoError(t, err)
	runner, err := podrun.New(runtime, new(podrun.MemoryStore), podrun.Config[kube.Spec]{
		Eviction: eviction.Config{Settings: eviction.Settings{NoDefaults: true}},
	})
	require.NoError(t, err)
	done := make(chan error)
	go func() { done <- runner.Run(t.Context()) }()
	t.Cleanup(func() {
		require.NoError(t, <-done)
		require.NoError(t, runtime.Close())
	})
	return runtime, runner
}

func job(name, script string) v1.Pod {
	return v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1.PodSpec{
		RestartPolicy: v1.RestartPolicyNever, Containers: []v1.Container{{Name: "main", Command: []string{"sh", "-c", script}}},
	}}
}

func running(s podrun.Status) bool { return s.Phase == podplan.Running }

func TestLogs(t *testing.T) {
	runtime, runner := start(t)
	pod := job("job", "echo a; echo b; echo $(NAME)")
	pod.Spec.Containers[0].Env = []v1.EnvVar{{Name: "NAME", ValueFrom: &v1.EnvVarSource{FieldRef: &v1.ObjectFieldSelector{FieldPath: "metadata.name"}}}}
	require.NoError(t, kube.Node{}.Update(runner, &pod))
	_, err := runner.Wait(t.Context(), kube.PodID(&pod), podrun.Status.Finished)
	require.NoError(t, err)
	for want, options := range map[string]v1.PodLogOptions{
		"a\nb\njob\n": {Follow: true, TailLines: new(int64(9))},
		"b\njob\n":    {TailLines: new(int64(2)), Container: "main"},
		"a\nb":        {LimitBytes: new(int64(3)), Previous: true},
		"":            {TailLines: new(int64(0))},
	} {
		var out strings.Builder
		require.NoError(t, runtime.Logs(t.Context(), kube.PodID(&pod), options, &out))
		require.Equal(t, want, out.String())
	}
	require.ErrorIs(t, runtime.Logs(t.Context(), kube.PodID(&pod), v1.PodLogOptions{Container: "other"}, nil), fs.ErrNotExist)
}

func TestLogsOutliveTheAgent(t *testing.T) {
	dir, pod := t.TempDir(), job("job", "echo done")
	converted, err := kube.Node{}.Convert(&pod, eviction.SourceAPI)
	require.NoError(t, err)
	runtime, err := processes.Open(t.Context(), dir, processes.Config{})
	require.NoError(t, err)
	_, err = runtime.StartContainer(t.Context(), podrun.Instance[kube.Spec]{Pod: converted, Name: "main", Spec: converted.Containers[0].Spec})
	require.NoError(t, err)
	require.NoError(t, runtime.Logs(t.Context(), converted.ID, v1.PodLogOptions{Follow: true}, io.Discard))
	require.NoError(t, runtime.Close())

	runtime, err = processes.Open(t.Context(), dir, processes.Config{})
	require.NoError(t, err)
	defer runtime.Close()
	var out strings.Builder
	require.NoError(t, runtime.Logs(t.Context(), converted.ID, v1.PodLogOptions{Follow: true}, &out))
	require.Equal(t, "done\n", out.String())
}

// acknowledger lets a script write its next line once the last has been read.
type acknowledger struct {
	strings.Builder
	dir string
}

func (a *acknowledger) Write(line []byte) (int, error) {
	a.Builder.Write(line)
	return len(line), os.WriteFile(filepath.Join(a.dir, string(line[:1])), nil, 0o600)
}

func TestFollowCrossesRotations(t *testing.T) {
	runtime, runner := start(t)
	out := &acknowledger{dir: t.TempDir()}
	pod := job("job", `for i in 1 2 3; do printf "$i%049d\n" 0; until [ -e $i ]; do sleep 0.02; done; done`)
	pod.Spec.Containers[0].WorkingDir = out.dir
	require.NoError(t, kube.Node{}.Update(runner, &pod))
	_, err := runner.Wait(t.Context(), kube.PodID(&pod), running)
	require.NoError(t, err)
	require.NoError(t, runtime.Logs(t.Context(), kube.PodID(&pod), v1.PodLogOptions{Follow: true}, out))
	require.Equal(t, "1\n2\n3\n", strings.ReplaceAll(out.String(), "0", ""))
}

func TestPodsAsAnAPIServerListsThem(t *testing.T) {
	runtime, runner := start(t)
	node := kube.Node{CheckPod: runtime.CheckPod}
	pods := []v1.Pod{job("web", "trap '' TERM; sleep 600"), job("done", "exit 1")}
	pods[0].Spec.TerminationGracePeriodSeconds, pods[1].Status.Phase = new(int64(600)), v1.PodSucceeded
	web := kube.PodID(&pods[0])
	require.NoError(t, node.Replace(runner, pods))
	before, err := runner.Wait(t.Context(), web, podrun.Status.Ready)
	require.NoError(t, err)
	require.Len(t, runner.Pods(), 1, "a finished pod does not run again")

	c := &pods[0].Spec.Containers[0]
	c.Command, c.SecurityContext, pods[0].Spec.Hostname = nil, &v1.SecurityContext{RunAsUser: new(int64(1))}, "web"
	c.Resources.Limits = v1.ResourceList{v1.ResourceEphemeralStorage: resource.MustParse("1Gi")}
	c.EnvFrom = []v1.EnvFromSource{{SecretRef: &v1.SecretEnvSource{}}}
	for _, err := range []error{node.Replace(runner, pods), kube.Node{}.Replace(runner, pods), node.Update(runner, &pods[0])} {
		for _, name := range []string{"command", "envFrom[0]", "securityContext.runAsUser", "spec.hostname", "limits.ephemeral-storage"} {
			require.ErrorContains(t, err, name)
		}
	}
	after, _ := runner.Status(web)
	require.Equal(t, before, after)

	pods[0].DeletionTimestamp, pods[0].DeletionGracePeriodSeconds = new(metav1.Now()), new(int64(0))
	require.NoError(t, node.Replace(runner, pods))
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	_, err = runner.Wait(ctx, web, func(podrun.Status) bool { return false })
	require.ErrorIs(t, err, podrun.ErrGone)
}
