package main

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"
)

// suite is the content of a suite.yaml.
type suite struct {
	// Package is the import path of the peer's package.
	Package string `json:"package"`
	// Module is the package's module, as path@version, if the lab does not require it.
	Module string `json:"module"`
	// Files are patterns for the files to take from it: its tests, and whatever else
	// they need that is not under test.
	Files []string `json:"files"`
	// Imports redirects imports in those files. An import of Package leads to the shim.
	Imports map[string]string `json:"imports"`
	// Omit names top-level declarations to leave out of those files, because the shim
	// has its own or nothing needs them. A type takes its methods with it, and a single
	// method is written Type.Method. Benchmarks are always left out.
	Omit []string `json:"omit"`
	// Only, if set, names the declarations to keep beside Rows, for files that are mostly about other things.
	Only []string `json:"only"`
	// Rows names test functions that loop over a table without subtests. Each row becomes a
	// subtest, named by its key or index, so that one row that differs hides no other.
	Rows []string `json:"rows"`
	// Private has the test functions and subtests that are left out because they test the
	// peer's private parts, each with the part.
	Private map[string]string `json:"private"`
	// Differences has the cases that fail on purpose.
	Differences []difference `json:"differences"`

	dir string
}

type difference struct {
	// Documented quotes the words of docs/migrating that explain the difference.
	Documented string `json:"documented"`
	// Cases are full names, as go test prints them.
	Cases []string `json:"cases"`
}

func loadSuite(dir string) (*suite, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	text, err := os.ReadFile(filepath.Join(dir, "suite.yaml"))
	if err != nil {
		return nil, err
	}
	s := &suite{dir: dir}
	if err := yaml.UnmarshalStrict(text, s); err != nil {
		return nil, fmt.Errorf("suite.yaml: %w", err)
	}
	return s, nil
}

// splitPrivate returns the names in Private by how they are left out: a function is not
// compiled, and a subtest is skipped.
func (s *suite) splitPrivate() (functions, subtests []string) {
	for name := range s.Private {
		if strings.Contains(name, "/") {
			subtests = append(subtests, name)
		} else {
			functions = append(functions, name)
		}
	}
	return functions, subtests
}

// checkResults requires the cases that failed to be exactly the listed ones.
func (s *suite) checkResults(results results) error {
	var errs []error
	if results.count(passed) == 0 {
		errs = append(errs, errors.New("no case passed"))
	}
	var listed []string
	for _, d := range s.Differences {
		listed = append(listed, d.Cases...)
	}
	for _, name := range listed {
		if r, ran := results[name]; !ran {
			errs = append(errs, fmt.Errorf("%s is listed as a difference, but there is no such case", name))
		} else if r.outcome != failed {
			errs = append(errs, fmt.Errorf("%s is listed as a difference, but its result is %s", name, r.outcome))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(results)) {
		if r := results[name]; r.outcome == failed && !slices.Contains(listed, name) {
			errs = append(errs, fmt.Errorf("%s failed, and is not listed as a difference:\n%s", name, r.output))
		}
	}
	return errors.Join(errs...)
}

// checkManual requires the manual to have each difference's words, however they are wrapped.
func (s *suite) checkManual(manual string) error {
	unwrap := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	manual = unwrap(manual)
	var errs []error
	for _, d := range s.Differences {
		if words := unwrap(d.Documented); words == "" || !strings.Contains(manual, words) {
			errs = append(errs, fmt.Errorf("docs/migrating does not say %q, which is to explain %v", words, d.Cases))
		}
	}
	return errors.Join(errs...)
}
