//go:build linux

package main

import (
	_ "embed"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"
)

//go:embed differences.yaml
var differencesFile []byte

// markDifferences gives each listed case its reason. Each entry has to be a part of exactly one name.
func markDifferences(cases []testCase, file []byte) error {
	var differences []struct {
		Why   string   `json:"why"`
		Cases []string `json:"cases"`
	}
	if err := yaml.UnmarshalStrict(file, &differences); err != nil {
		return fmt.Errorf("differences.yaml: %w", err)
	}
	var errs []error
	for _, d := range differences {
		for _, part := range d.Cases {
			matches := 0
			for i := range cases {
				if strings.Contains(cases[i].name, part) {
					cases[i].difference = d.Why
					matches++
				}
			}
			if matches != 1 || d.Why == "" {
				errs = append(errs, fmt.Errorf("differences.yaml: %q needs a reason and one case, and matches %d", part, matches))
			}
		}
	}
	return errors.Join(errs...)
}

// judge prints the counts, and returns an error for each result on podrig that is not as listed.
func judge(w io.Writer, cases []testCase, resultOf func(agent string, c testCase) result) error {
	counts := map[string]int{}
	var errs []error
	for _, c := range cases {
		ours, theirs := resultOf(podrig, c), resultOf(kubelet, c)
		both := fmt.Sprintf("podrig %s, kubelet %s", ours.Outcome, theirs.Outcome)
		counts[c.file+": "+both]++
		counts["total: "+both]++
		if ours.Outcome == passed && ours.Tries > 1 {
			counts["total: podrig passes only on a later try"]++
		}
		switch {
		case ours.Outcome == notRun && theirs.Outcome == notRun:
			errs = append(errs, fmt.Errorf("has no result: %s", c.name))
		case ours.Outcome == passed && c.difference != "":
			errs = append(errs, fmt.Errorf("is listed, but passes: %s", c.name))
		case c.difference != "":
		case ours.Outcome == failed, ours.Outcome == skipped && theirs.Outcome == passed:
			errs = append(errs, fmt.Errorf("is not listed (%s): %s\n\t%.300q\n\t%s.log", both, c.name, ours.Failure, c.path(podrig)))
		}
	}
	for _, key := range slices.Sorted(maps.Keys(counts)) {
		_, _ = fmt.Fprintf(w, "%4d  %s\n", counts[key], key)
	}
	return errors.Join(errs...)
}
