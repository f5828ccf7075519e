//go:build linux

// Kubeagent is the edge agent for v1.Pods on containerd. It needs root.
//
//	kubeagent -server http://127.0.0.1:8080 -state /var/lib/kubeagent -runtime unix:///run/containerd/containerd.sock
//
// It polls GET /pods for a v1.PodList, and sends each change of status to POST /status as a
// v1.Pod. That has a deletionTimestamp once nothing of the pod is left. The list may hold
// the statuses that were sent: only a change of spec is a change.
//
// Without the control plane it carries on with the pods that it last got, even across a
// restart. If it is killed, its pods keep running and the next agent adopts them. On SIGTERM
// it ends them, the critical ones last. An evicted or refused pod waits, and runs when there is room.
//
// Whoever answers at -server can run anything as root. A real agent would authenticate it.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"os/signal"
	"syscall"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podrig/podrig/contrib/cri"
	"github.com/podrig/podrig/contrib/kube"
	"github.com/podrig/podrig/pleg/podrun"
)

var server = flag.String("server", "http://127.0.0.1:8080", "the control plane's URL")

func main() {
	cfg := podrun.Config[kube.Spec]{Logger: slog.Default()}
	cfg.Eviction.Settings.AddFlags(flag.CommandLine)
	endpoint := flag.String("runtime", "unix:///run/containerd/containerd.sock", "the CRI endpoint")
	state := flag.String("state", "kubeagent-state", "the folder for records, logs and volumes")
	period := flag.Duration("period", 10*time.Second, "the period of polls, and the time that each may take")
	if flag.Parse(); *period <= 0 || *state == "" {
		log.Fatal("-period has to be positive, and -state a folder")
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	runtime, err1 := cri.Open(ctx, *endpoint, *state, cri.NodeConfig{Logger: cfg.Logger})
	store, err2 := podrun.OpenFolder(*state + "/store")
	if err := errors.Join(err1, err2); err != nil {
		log.Fatal(err)
	}
	node := kube.NodeOf("", runtime)
	cfg.Report = func(ctx context.Context, r podrun.Report[kube.Spec]) error { return report(ctx, node, r) }
	pods, err := podrun.New[kube.Spec](runtime, store, cfg)
	if err != nil {
		log.Fatal(err)
	}
	go func() { log.Fatal(pods.Run(context.Background())) }() // a shutdown needs Run, so that lasts as long as the program
	for ctx.Err() == nil {
		round, cancel := context.WithTimeout(ctx, *period)
		var list v1.PodList
		if err := request(round, http.MethodGet, "/pods", nil, &list); err != nil || list.Kind != "PodList" {
			slog.Warn("cannot get a PodList", "kind", list.Kind, "err", err)
		} else if err := node.Replace(pods, list.Items); err != nil {
			slog.Warn("some pods cannot run", "err", err)
		}
		<-round.Done()
		cancel()
	}
	stopping, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	if err := pods.Shutdown(stopping); err != nil {
		log.Fatal(err)
	}
}

func report(ctx context.Context, node kube.Node, r podrun.Report[kube.Spec]) error {
	pod := r.Pod.Sandbox.Pod.DeepCopy()
	node.SetStatus(pod, r)
	if r.Gone {
		pod.DeletionTimestamp = new(metav1.Now())
	}
	body, _ := json.Marshal(pod) // a v1.Pod always has a JSON form
	return request(ctx, http.MethodPost, "/status", body, nil)
}

func request(ctx context.Context, method, path string, body []byte, answer *v1.PodList) error {
	req, err := http.NewRequestWithContext(ctx, method, *server+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("%s %s: %s", method, path, response.Status)
	}
	if answer == nil {
		return nil
	}
	decoder := json.NewDecoder(http.MaxBytesReader(nil, response.Body, 16<<20))
	decoder.DisallowUnknownFields() // a misspelt securityContext must not pass for none
	return decoder.Decode(answer)
}
