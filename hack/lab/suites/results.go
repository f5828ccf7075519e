package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

type outcome string

const (
	passed  outcome = "PASS"
	failed  outcome = "FAIL"
	skipped outcome = "SKIP"
)

type result struct {
	outcome outcome
	output  string // of the whole process
}

// results has the cases by their full names. A case is a test or subtest that has no
// subtests, or one that failed although none of its subtests did.
type results map[string]result

func (rs results) count(o outcome) (n int) {
	for _, r := range rs {
		if r.outcome == o {
			n++
		}
	}
	return n
}

func (rs results) print() {
	for _, name := range slices.Sorted(maps.Keys(rs)) {
		fmt.Println(rs[name].outcome, name)
		if rs[name].outcome == failed {
			fmt.Println(rs[name].output)
		}
	}
}

// runAll gives each test function its own process, so that a panic or a hang in one
// hides no other.
func runAll(ctx context.Context, binary string, skip []string) (results, error) {
	list, err := runBinary(ctx, binary, "-test.list=^Test")
	if err != nil {
		return nil, fmt.Errorf("listing the tests: %w\n%s", err, list)
	}
	all := results{}
	for _, test := range regexp.MustCompile(`(?m)^Test\w*$`).FindAllString(list, -1) {
		cases, err := runTest(ctx, binary, test, skip)
		if err != nil {
			return nil, err
		}
		maps.Copy(all, cases)
	}
	return all, nil
}

// runTest starts the test again after a crash, without the cases that have had their turn.
func runTest(ctx context.Context, binary, test string, skip []string) (results, error) {
	cases := results{}
	for {
		output, err := runBinary(ctx, binary, "-test.v=test2json", "-test.timeout=2m",
			"-test.run="+exactly(test), "-test.skip="+exactly(slices.AppendSeq(slices.Clone(skip), maps.Keys(cases))...))
		if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited {
			return nil, err
		}
		known := len(cases)
		for name, outcome := range parse(output) {
			// A parent whose subtests were all skipped this time is no case.
			if outcome == failed || !cases.hasBelow(name) {
				cases[name] = result{outcome, output}
			}
		}
		if err != nil && cases.count(failed) == 0 { // as when TestMain finds a leak
			cases[test] = result{failed, output}
		}
		if endOfRun.MatchString(output) || len(cases) == known {
			return cases, nil
		}
	}
}

func (rs results) hasBelow(parent string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(rs)), func(name string) bool { return strings.HasPrefix(name, parent+"/") })
}

func runBinary(ctx context.Context, binary string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, binary, args...)
	cmd.Dir = filepath.Dir(binary)
	output, err := cmd.CombinedOutput()
	return string(output), err
}

// exactly returns a pattern for -test.run or -test.skip that matches only names.
func exactly(names ...string) string {
	var patterns []string
	for _, name := range names {
		patterns = append(patterns, "^"+strings.ReplaceAll(regexp.QuoteMeta(name), "/", "$/^")+"$")
	}
	return strings.Join(patterns, "|")
}

// With -test.v=test2json, package testing starts each of its own lines with a ^V.
var (
	event    = regexp.MustCompile(`\x16\s*(?:===|---) (RUN|PAUSE|CONT|PASS|FAIL|SKIP):? +(\S+)`)
	endOfRun = regexp.MustCompile(`(?m)\x16(PASS|FAIL)$`)
)

// parse returns the cases of one process. One that was running when the process died has failed.
func parse(output string) map[string]outcome {
	outcomes := map[string]outcome{}
	for _, match := range event.FindAllStringSubmatch(output, -1) {
		switch kind, name := match[1], match[2]; kind {
		case "RUN", "CONT":
			outcomes[name] = failed
		case "PAUSE":
			delete(outcomes, name)
		default:
			outcomes[name] = outcome(kind)
		}
	}
	cases := maps.Clone(outcomes)
	for parent := range outcomes {
		for child := range outcomes {
			if strings.HasPrefix(child, parent+"/") && (outcomes[parent] != failed || outcomes[child] == failed) {
				delete(cases, parent)
			}
		}
	}
	return cases
}
