//go:build linux

package parity_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
	"sigs.k8s.io/yaml"

	"github.com/podrig/podrig/contrib/internal/testenv"
)

const answersFile = "testdata/answers.yaml"

// recording is the content of answersFile.
type recording struct {
	Kubelet string              `json:"kubelet"` // its version
	Plays   map[string][]string `json:"plays"`   // an answer for each step
}

func TestNodeagentAnswersAsTheKubeletDid(t *testing.T) {
	program := testenv.Build(t, "github.com/podrig/podrig/contrib/cmd/nodeagent")
	testenv.WithFirstContainerd(t, func(t *testing.T, c *testenv.Containerd) {
		var recorded recording
		readYAML(t, answersFile, &recorded)
		n := newNode(t, c)
		startNodeagent(t, n, program, c.Endpoint)
		playAll(t, func(t *testing.T, p play) {
			require.Len(t, recorded.Plays[p.Name], len(p.Steps), "run hack/compare-pods")
			want := func(step int) string { return p.Steps[step].ours(recorded.Plays[p.Name][step]) }
			answers := n.perform(t, p, func(step int, answer string) time.Duration {
				if answer == want(step) {
					return 3 * poll
				}
				return restAfter(p.Steps[step], answer, time.Minute)
			})
			for step, got := range answers {
				assert.Equal(t, want(step), got, "step %d", step+1)
			}
		})
	})
}

func TestRecordTheKubeletsAnswers(t *testing.T) {
	if os.Getenv("PODRIG_RECORD") == "" {
		t.Skip("hack/compare-pods runs this")
	}
	testenv.WithFirstContainerd(t, func(t *testing.T, c *testenv.Containerd) {
		version, err := exec.CommandContext(t.Context(), "kubelet", "--version").Output()
		require.NoError(t, err)
		recorded := recording{Kubelet: strings.TrimSpace(string(version)), Plays: map[string][]string{}}
		if os.Getenv("PODRIG_PLAYS") != "" {
			current := recorded.Kubelet
			readYAML(t, answersFile, &recorded)
			require.Equal(t, recorded.Kubelet, current, "another kubelet has to answer all plays")
		}
		n := newNode(t, c)
		c.StartKubelet(t, n.manifests, "resync=10s") // only the sync after a failed start shows its reason
		var mu sync.Mutex
		playAll(t, func(t *testing.T, p play) {
			answers := n.perform(t, p, func(step int, answer string) time.Duration { return restAfter(p.Steps[step], answer, 5*time.Second) })
			mu.Lock()
			defer mu.Unlock()
			recorded.Plays[p.Name] = answers
		})
		text, err := yaml.Marshal(recorded)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(answersFile, append([]byte("# Written by hack/compare-pods.\n"), text...), 0o644))
	})
}

func TestEachDifferenceIsRealAndDocumented(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/migrating/kubelet-pods.md")
	if err != nil {
		testenv.Unavailable(t, "%v", err)
	}
	unwrap := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	var recorded recording
	readYAML(t, answersFile, &recorded)
	plays := loadPlays(t, "")
	require.Equal(t, len(plays), len(recorded.Plays), "run hack/compare-pods")
	for _, p := range plays {
		answers := recorded.Plays[p.Name]
		require.Len(t, answers, len(p.Steps), p.Name)
		for i, s := range p.Steps {
			if s.Differs == nil {
				continue
			}
			words := unwrap(s.Differs.Documented)
			assert.True(t, words != "" && strings.Contains(unwrap(string(manual)), words), "%s: the manual does not say %q", p.Name, words)
			for _, line := range s.Differs.Lines {
				assert.NotContains(t, strings.Split(answers[i], "\n"), line, "%s: the kubelet says the same", p.Name)
				assert.Contains(t, strings.Split(s.ours(answers[i]), "\n"), line, "%s: the kubelet has no such line", p.Name)
			}
		}
	}
}

// restAfter returns d if the answer has all that the step waits for, and otherwise zero.
func restAfter(s step, answer string, d time.Duration) time.Duration {
	has := func(text string) bool { return strings.Contains(answer, text) }
	// A kubelet gives a finished pod its phase first, and the rest of its status when all has stopped.
	stopping := (has("phase: Succeeded") || has("phase: Failed")) && !has("PodReadyToStartContainers: False")
	if stopping || !hasAll(answer, s.Until) {
		return 0
	}
	return d
}

// playAll runs all plays at once, or those that match the variable PODRIG_PLAYS.
// With t.Parallel, only as many would run as there are processors.
func playAll(t *testing.T, test func(*testing.T, play)) {
	var running sync.WaitGroup
	for _, p := range loadPlays(t, os.Getenv("PODRIG_PLAYS")) {
		running.Go(func() { t.Run(p.Name, func(t *testing.T) { test(t, p) }) })
	}
	running.Wait()
}

func newNode(t *testing.T, c *testenv.Containerd) *node {
	c.RequireNetwork(t)
	manifests := filepath.Join(os.Getenv("PODRIG_SANDBOX"), "manifests")
	require.NoError(t, os.Mkdir(manifests, 0o700))
	return &node{manifests: manifests, runtime: runtimeapi.NewRuntimeServiceClient(c.Dial(t))}
}

func startNodeagent(t *testing.T, n *node, program, endpoint string) {
	dir := os.Getenv("PODRIG_SANDBOX") // in memory, as the kubelet's files are
	log, err := os.Create(filepath.Join(dir, "nodeagent.log"))
	require.NoError(t, err)
	defer log.Close()
	testenv.LogTail(t, log.Name())
	state := filepath.Join(dir, "nodeagent")
	n.store = filepath.Join(state, "podrun")
	cmd := exec.CommandContext(t.Context(), program, "run", "--static-dir", n.manifests, "--state-dir", state,
		"--runtime", endpoint, "--listen", address, "--restart-backoff", "10s") // the kubelet's
	cmd.Stdout, cmd.Stderr = log, log
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
}
