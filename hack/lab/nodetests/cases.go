//go:build linux

package main

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/onsi/ginkgo/v2/types"
)

// testCase is one of Ginkgo's specs.
type testCase struct {
	name       string
	group      string // its own name, or that of its ordered container
	file       string // as Kubernetes names it, but for _test
	difference string // why it fails on podrig, if it is listed
}

// group is cases that run in one process, because the later ones read what the first has found.
type group []testCase

func groupsOf(cases []testCase) (groups []group) {
	for _, c := range cases {
		if i := slices.IndexFunc(groups, func(g group) bool { return g[0].group == c.group }); i >= 0 {
			groups[i] = append(groups[i], c)
		} else {
			groups = append(groups, group{c})
		}
	}
	return groups
}

func (g group) serial() bool { return strings.Contains(g[0].name, "[Serial]") }

// restartsAgent tells the serial cases that stop the agent from those that only take a host port.
func (g group) restartsAgent() bool { return g.serial() && g[0].file == "container_lifecycle.go" }

// path is where the case's result and log go, but for the extension.
func (c testCase) path(agent string) string {
	return filepath.Join(*out, agent, fmt.Sprintf("%.6x", sha256.Sum256([]byte(c.name))))
}

type outcome string

const (
	notRun  outcome = "not run"
	passed  outcome = "pass"
	failed  outcome = "fail"
	skipped outcome = "skip"
)

// result is that of a case's last try.
type result struct {
	Name    string
	Outcome outcome
	Failure string
	Tries   int
}

func loadResult(agent string, c testCase) (r result) {
	text, _ := os.ReadFile(c.path(agent) + ".json")
	if json.Unmarshal(text, &r) != nil {
		return result{Outcome: notRun}
	}
	return r
}

// settled says that another try would tell nothing new.
func settled(agent string, c testCase) bool {
	r := loadResult(agent, c)
	return r.Outcome == passed || r.Outcome == skipped || r.Outcome == failed && c.difference != "" && agent == podrig
}

// listCases puts the slow cases first, so that they do not end last.
func listCases(ctx context.Context) ([]testCase, error) {
	text, err := output(exec.CommandContext(ctx, filepath.Join(*bin, "cases"), "-list"))
	if err != nil {
		return nil, err
	}
	var listed []struct{ Name, File, Group string }
	if err := json.Unmarshal([]byte(text), &listed); err != nil {
		return nil, err
	}
	var slow, others []testCase
	for _, l := range listed {
		c := testCase{name: l.Name, group: l.Group, file: strings.TrimPrefix(filepath.Base(l.File), "peer_")}
		switch {
		case strings.Contains(c.name, "[Alpha]"): // the API server drops the field under test, so a pass would prove nothing
		case strings.Contains(c.name, "[Slow]"):
			slow = append(slow, c)
		default:
			others = append(others, c)
		}
	}
	return append(slow, others...), nil
}

// runGroup runs a group in a process of its own, and stores each case's result.
func runGroup(ctx context.Context, agent string, g group, env, args []string) error {
	var names []string
	for _, c := range g {
		names = append(names, regexp.QuoteMeta(c.name))
	}
	report := filepath.Join(os.TempDir(), filepath.Base(g[0].path(agent))+".report")
	defer func() { _ = os.Remove(report) }()
	cmd := exec.CommandContext(ctx, filepath.Join(*bin, "cases"), append(args, "-ginkgo.v", "-ginkgo.no-color", "-ginkgo.silence-skips",
		"-ginkgo.json-report", report, "-ginkgo.focus", "^node ("+strings.Join(names, "|")+")$")...)
	cmd.Env = append(cmd.Environ(), env...)
	log, exit := cmd.CombinedOutput()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	var suites []types.Report
	text, _ := os.ReadFile(report)
	if json.Unmarshal(text, &suites) != nil || len(suites) != 1 {
		suites = []types.Report{{}}
	}
	for _, c := range g {
		r := result{Name: c.name, Outcome: failed, Failure: fmt.Sprint("it did not run: ", exit), Tries: loadResult(agent, c).Tries + 1}
		var took time.Duration
		for _, spec := range suites[0].SpecReports {
			if spec.FullText() == c.name {
				r.Outcome, r.Failure, took = outcomeOf(spec), spec.FailureMessage(), spec.RunTime
			}
		}
		fmt.Printf("%s: %s in %v: %s\n", agent, r.Outcome, took.Round(time.Second), c.name)
		text, err := json.Marshal(r)
		if err := errors.Join(err, os.WriteFile(c.path(agent)+".log", log, 0o644), os.WriteFile(c.path(agent)+".json", text, 0o644)); err != nil {
			return err
		}
	}
	return nil
}

func outcomeOf(spec types.SpecReport) outcome {
	switch {
	case spec.State == types.SpecStatePassed:
		return passed
	case spec.State == types.SpecStateSkipped && spec.NumAttempts > 0: // by itself, not for an earlier case's failure
		return skipped
	}
	return failed
}
