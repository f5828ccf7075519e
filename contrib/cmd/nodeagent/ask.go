//go:build unix

package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/podrig/podrig/contrib/internal/agent"
)

const defaultAddress = "127.0.0.1:10255"

// maxReply bounds the agent's state, which has a few kB for each pod.
const maxReply = 64 << 20

// question is one of the commands that ask a running agent.
type question struct {
	address, pod, container string
	previous, follow        bool
	tail                    int
}

func ask(ctx context.Context, command string, args []string, stdout, stderr io.Writer) int {
	var q question
	fs := flag.NewFlagSet("nodeagent "+command, flag.ContinueOnError)
	fs.StringVar(&q.address, "address", defaultAddress, "the agent's --listen `address`")
	usage := "Usage: nodeagent pods [flags]\n\nPrints the table of pods, and the manifests that cannot be used."
	switch command {
	case "why":
		usage = "Usage: nodeagent why [NAMESPACE/]POD [flags]\n\nSays what a pod is waiting for, and lists its recent events."
	case "logs":
		usage = "Usage: nodeagent logs [NAMESPACE/]POD [flags]\n\nPrints a container's output. You have to be able to read the agent's state folder."
		fs.StringVar(&q.container, "c", "", "the `container` (default: the pod's first)")
		fs.BoolVar(&q.previous, "p", false, "read the previous instance")
		fs.BoolVar(&q.follow, "f", false, "follow, until the container exits")
		fs.IntVar(&q.tail, "tail", -1, "print only that many of the last `lines`; -1 is all")
	}
	status, parsed := parse(fs, usage+"\n\nFlags:\n", args, stdout, stderr, func() error {
		if command == "pods" {
			return nil
		}
		if q.pod = strings.TrimSpace(fs.Arg(0)); q.pod == "" {
			return errors.New("name a pod")
		}
		return fs.Parse(fs.Args()[1:]) // flags may follow it, as kubectl's do
	})
	if !parsed {
		return status
	}
	if err := q.answer(ctx, command, stdout, stderr); err != nil && ctx.Err() == nil {
		fmt.Fprintf(stderr, "nodeagent %s: %v\n", command, err)
		return exitFailed
	}
	return 0
}

func (q question) answer(ctx context.Context, command string, stdout, stderr io.Writer) error {
	server := agent.Access{Address: strings.TrimSuffix(strings.TrimPrefix(strings.TrimSpace(q.address), "http://"), "/")}
	var state agent.State
	err := get(ctx, server, "/debug/state", func(body io.Reader) error {
		return json.NewDecoder(io.LimitReader(body, maxReply)).Decode(&state)
	})
	if err != nil {
		return fmt.Errorf("asking the agent at --address %s: %w", q.address, err)
	}
	show := func(body io.Reader) error {
		_, err := io.Copy(stdout, body)
		return err
	}
	if command != "logs" {
		// A pod that is missing, or is as it was, is often one whose manifest was refused.
		for _, problem := range state.Problems {
			defer fmt.Fprintf(stderr, "%s is not used: %s\n", problem.File, problem.Cause)
		}
		return get(ctx, server, "/debug/pods?pod="+url.QueryEscape(q.pod), show)
	}
	// The token goes only to the address that is saved with it.
	if server, err = agent.ReadAccess(state.StateDir); err != nil {
		return fmt.Errorf("logs are for those who may read the agent's state folder: %w", err)
	}
	return get(ctx, server, "/logs?"+url.Values{
		"pod": {q.pod}, "container": {q.container}, "tail": {strconv.Itoa(q.tail)},
		"previous": {strconv.FormatBool(q.previous)}, "follow": {strconv.FormatBool(q.follow)},
	}.Encode(), show)
}

func get(ctx context.Context, server agent.Access, path string, read func(io.Reader) error) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+server.Address+path, nil)
	if err != nil {
		return err
	}
	if server.Token != "" {
		request.Header.Set("Authorization", "Bearer "+server.Token)
	}
	reply, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request) // with no proxy or redirect
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		cause, _ := io.ReadAll(io.LimitReader(reply.Body, 1<<10))
		return errors.New(strings.TrimSpace(string(cause)))
	}
	return read(reply.Body)
}
