// Suites runs the peers' own test suites against podrig. From hack/lab:
//
//	go run ./suites [-v] [NAME...]
//
// Each folder beside this file is a suite. Its suite.yaml names the peer's package
// and lists the deliberate differences; see [suite]. Its Go files are the shim: they
// have the build tag "suite" and the peer's package name, and give the tests the names
// that they expect, on top of podrig. The shim also imports the peer's package and what
// only the tests need, so that go mod tidy keeps those modules.
//
// The peer's files are read from the module cache, and laid into the suite's folder
// with go test -overlay. None of them is written to the project.
//
// The command fails if a case fails that is not listed, or if a listed one does not.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"

	"github.com/podrig/podrig/internal/remove"
)

func main() {
	verbose := flag.Bool("v", false, "print every case, and the output of the listed ones")
	flag.Parse()
	if err := run(context.Background(), flag.Args(), *verbose); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, names []string, verbose bool) error {
	pages, _ := filepath.Glob("../../docs/migrating/*.md") // the pattern is valid
	if len(pages) == 0 {
		return errors.New("run this from hack/lab")
	}
	var manual []byte
	for _, page := range pages {
		text, err := os.ReadFile(page)
		if err != nil {
			return err
		}
		manual = append(manual, text...)
	}
	if len(names) == 0 {
		files, _ := filepath.Glob("suites/*/suite.yaml") // the pattern is valid
		for _, file := range files {
			names = append(names, filepath.Base(filepath.Dir(file)))
		}
	}
	var errs []error
	for _, name := range names {
		if err := runSuite(ctx, name, string(manual), verbose); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", name, err))
		}
	}
	return errors.Join(errs...)
}

func runSuite(ctx context.Context, name, manual string, verbose bool) error {
	s, err := loadSuite(filepath.Join("suites", name))
	if err != nil {
		return err
	}
	scratch, err := os.MkdirTemp("", "suite")
	if err != nil {
		return err
	}
	defer func() { _ = remove.All(scratch) }()
	binary, err := s.build(ctx, scratch)
	if err != nil {
		return err
	}
	_, skip := s.splitPrivate()
	results, err := runAll(ctx, binary, skip)
	if err != nil {
		return err
	}
	if verbose {
		results.print()
	}
	fmt.Printf("%s: %d cases pass, %d fail, %d skip; %d tests of private parts are not run\n",
		name, results.count(passed), results.count(failed), results.count(skipped), len(s.Private))
	return errors.Join(s.checkResults(results), s.checkManual(manual))
}
