//go:build unix

package agent

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/podrig/podrig/contrib/kube"
	"github.com/podrig/podrig/contrib/kube/manifests"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/podplan"
	"github.com/podrig/podrig/pleg/podrun"
	"github.com/podrig/podrig/pleg/probe"
)

// takeOver imports the records that the first release kept in each pod's folder. They stay there
// until the pod goes. The file of manifests is written last, and says that this has been done.
func takeOver(ctx context.Context, cfg Config, runtime kube.Runtime, store podrun.Store) error {
	state := cfg.StateDir
	done := filepath.Join(state, manifestsFile)
	if _, err := os.Stat(done); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	records, err := fs.Glob(os.DirFS(state), "pods/pod-*/pod.json")
	if err != nil || len(records) == 0 {
		return err
	}
	var pods []manifests.Pod
	for _, record := range records {
		manifest, err := readJSON[manifests.Pod](filepath.Join(state, record))
		if err != nil || manifest.Pod == nil {
			cfg.Logger.Warn("a saved pod cannot be read, so it is taken as the runtime shows it", "file", record, "err", err)
			continue
		}
		pods = append(pods, manifest)
		pod, err := kube.Node{}.Convert(manifest.Pod, manifest.Source())
		if err != nil || cfg.Runtime == ProcessRuntime { // that release's processes ended with it
			continue
		}
		seen, err := observedBefore(ctx, runtime, pod.ID, filepath.Join(state, filepath.Dir(record)))
		if err == nil {
			err = podrun.Import(ctx, store, pod, seen)
		}
		if err != nil {
			return err
		}
	}
	return writeJSON(done, pods)
}

// observedBefore adds what the runtime cannot say: the probes' verdicts, and the exits
// of a finished pod whose containers were removed for their room.
func observedBefore(ctx context.Context, runtime kube.Runtime, id pleg.PodID, folder string) (seen podplan.Observed, err error) {
	status, err := readJSON[pleg.PodStatus](filepath.Join(folder, "final.json"))
	if errors.Is(err, fs.ErrNotExist) {
		status, err = runtime.Inspect(ctx, id)
	}
	if err != nil {
		return seen, err // going on could run a job again
	}
	seen.Update(status, time.Now())
	if sandbox, ok := status.LatestSandbox(); ok {
		seen.StartTime = sandbox.CreatedAt
	}
	verdicts, _ := readJSON[map[string]probe.Result](filepath.Join(folder, "probes.json")) // with none, they are probed anew
	for name, history := range seen.Containers {
		if verdict, ok := verdicts[history.Current.ID]; ok {
			seen.Probed(name, verdict)
		}
	}
	return seen, nil
}
