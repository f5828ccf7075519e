//go:build unix

package agent

import (
	"cmp"
	"context"
	"crypto/subtle"
	"fmt"
	"net/http"
	"path/filepath"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/podrig/podrig/contrib/kube"
	"github.com/podrig/podrig/pleg/podrun"
)

// Access says how to ask an agent for logs, which may hold secrets. It is a file in the state
// folder, so those who may read the logs there may ask. Each run has a new token.
type Access struct {
	Address string `json:"address"`
	Token   string `json:"token"`
}

// ReadAccess returns the Access of the agent that last used a state folder.
func ReadAccess(stateDir string) (Access, error) {
	return readJSON[Access](filepath.Join(stateDir, accessFile))
}

func (a *agent) serveLogs(agentCtx context.Context, token string) http.HandlerFunc {
	return func(w http.ResponseWriter, req *http.Request) {
		if subtle.ConstantTimeCompare([]byte(req.Header.Get("Authorization")), []byte("Bearer "+token)) != 1 {
			http.Error(w, "logs are for those who may read the state folder: use nodeagent logs", http.StatusForbidden)
			return
		}
		query := req.URL.Query()
		pod, err := a.find(query.Get("pod"))
		if err != nil {
			http.Error(w, err.Error(), http.StatusNotFound)
			return
		}
		options := v1.PodLogOptions{
			Container: cmp.Or(query.Get("container"), pod.Sandbox.Pod.Spec.Containers[0].Name),
			Previous:  query.Get("previous") == "true", Follow: query.Get("follow") == "true",
		}
		if lines, err := strconv.ParseInt(query.Get("tail"), 10, 64); err == nil && lines >= 0 {
			options.TailLines = &lines
		}
		ctx, cancel := context.WithCancel(req.Context())
		defer cancel()
		defer context.AfterFunc(agentCtx, cancel)() // a follower must not hold up the agent's exit

		w.Header().Set("Content-Type", "application/octet-stream")
		out := &flusher{ResponseWriter: w}
		if err := a.runtime.Logs(ctx, pod.ID, options, out); err != nil && out.begun {
			panic(http.ErrAbortHandler) // the only way left to tell the client
		} else if err != nil {
			http.Error(w, err.Error(), http.StatusNotFound)
		}
	}
}

// find takes a pod's name, with or without its namespace, or its UID.
func (a *agent) find(name string) (podrun.Pod[kube.Spec], error) {
	var found []podrun.Pod[kube.Spec]
	for full, r := range a.byName() {
		if full == name || strings.HasSuffix(full, "/"+name) || string(r.Pod.ID) == name {
			found = append(found, r.Pod)
		}
	}
	switch len(found) {
	case 0:
		return podrun.Pod[kube.Spec]{}, fmt.Errorf("no pod is named %q", name)
	case 1:
		return found[0], nil
	}
	return podrun.Pod[kube.Spec]{}, fmt.Errorf("several pods are named %q; write NAMESPACE/NAME", name)
}

// flusher sends each write at once.
type flusher struct {
	http.ResponseWriter
	begun bool
}

func (f *flusher) Write(data []byte) (int, error) {
	f.begun = true
	n, err := f.ResponseWriter.Write(data)
	if err == nil {
		err = http.NewResponseController(f.ResponseWriter).Flush()
	}
	return n, err
}
