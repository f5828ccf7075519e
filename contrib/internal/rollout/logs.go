//go:build unix

package rollout

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"time"

	"github.com/podrig/podrig/contrib/internal/poddir"
	"github.com/podrig/podrig/contrib/kube"
	"github.com/podrig/podrig/internal/atomicfile"
	"github.com/podrig/podrig/internal/bounded"
	"github.com/podrig/podrig/internal/guard"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/startupmonitor"
)

const (
	maxLogTail    = 64 << 10 // of one run of a container
	maxKeptLogs   = 1 << 20
	maxAgentState = 64 << 20
	// logTimeout is the longest that reading the logs may delay a fallback.
	logTimeout = 5 * time.Second
)

// logKeeper is a store that saves a failed revision's logs before it falls back, since
// nodeagent deletes them with the pod.
type logKeeper struct {
	startupmonitor.Store
	command *command
	pods    *kube.PodsChecker
	tried   bool // the monitor repeats a FallBack that fails
}

func (k *logKeeper) FallBack(ctx context.Context, watched startupmonitor.Live, reason, message string) (startupmonitor.Live, error) {
	if !k.tried {
		k.tried = true
		if err := k.save(ctx, watched); err != nil {
			k.command.warn("cannot keep the logs of revision %d: %v", watched.Revision, err)
		}
	}
	return k.Store.FallBack(ctx, watched, reason, message)
}

func (k *logKeeper) save(ctx context.Context, watched startupmonitor.Live) error {
	ctx, cancel := context.WithTimeout(ctx, logTimeout)
	defer cancel()
	var call guard.Serial[[]byte] // gives up on a disk that hangs, too
	logs, err := call.Call(ctx, func(ctx context.Context) ([]byte, error) { return k.read(ctx, watched) })
	if len(logs) == 0 {
		return err
	}
	path := filepath.Join(k.command.layout.ResourceDir, k.command.layout.TargetName+"-last-failure.log")
	if err := atomicfile.Write(path, logs, 0o600); err != nil {
		return err
	}
	k.command.say("kept the end of revision %d's logs in %s", watched.Revision, path)
	return nil
}

// read returns the end of each container's last two runs. In a crash loop, the last one
// may have only just started.
func (k *logKeeper) read(ctx context.Context, watched startupmonitor.Live) ([]byte, error) {
	stateDir, err := agentStateDir(ctx, k.command.podsURL)
	if stateDir == "" {
		return nil, err
	}
	pod, err := k.pods.Find(ctx, watched)
	if pod == nil {
		return nil, err
	}
	folder := poddir.At(stateDir, pleg.PodID(pod.UID)).Logs()
	var logs bytes.Buffer
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		for attempt := max(int(c.RestartCount)-1, 0); attempt <= int(c.RestartCount); attempt++ {
			name := poddir.LogFile(c.Name, attempt)
			tail, err := bounded.ReadTail(folder, name, maxLogTail)
			if errors.Is(err, fs.ErrNotExist) { // it never started
				continue
			}
			if err != nil {
				return nil, err
			}
			fmt.Fprintf(&logs, "==> revision %d: %s <==\n%s\n", watched.Revision, name, tail)
			if logs.Len() >= maxKeptLogs {
				return logs.Bytes()[:maxKeptLogs], nil
			}
		}
	}
	return logs.Bytes(), nil
}

// agentStateDir returns the state folder of the nodeagent that serves podsURL, or "" for a kubelet.
func agentStateDir(ctx context.Context, podsURL string) (string, error) {
	u, err := url.Parse(podsURL)
	if err != nil || u.Scheme != "http" { // nodeagent serves no TLS
		return "", err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+u.Host+"/debug/state", nil)
	if err != nil {
		return "", err
	}
	reply, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request) // with no proxy or redirect
	if err != nil {
		return "", err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return "", nil
	}
	var state struct {
		StateDir string `json:"stateDir"`
	}
	err = json.NewDecoder(io.LimitReader(reply.Body, maxAgentState)).Decode(&state)
	return state.StateDir, err
}
