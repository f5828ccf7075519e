// Package unshare runs a test in namespaces of its own, so that its mounts and limits
// need no root and do not reach the host.
package unshare

import (
	"os"
	"os/exec"
	"slices"
	"strings"
)

const variable = "PODRIG_UNSHARED"

// T is the part of testing.T that Inside needs. Only test files import package testing.
type T interface {
	Helper()
	Name() string
	Skipf(format string, args ...any)
	Fatalf(format string, args ...any)
}

// Inside reports whether this is the test's second run, in a private user and mount
// namespace where the shell script setUp has run. If not, it carries out that run, and
// the test should return. It skips the test where namespaces cannot be made.
func Inside(t T, setUp string) bool {
	t.Helper()
	if os.Getenv(variable) == t.Name() {
		return true
	}
	args := []string{"--map-root-user", "--mount", "--propagation", "private", "sh", "-ec", setUp + "\n" + `exec "$@"`, "sh"}
	if out, err := exec.Command("unshare", append(args, "true")...).CombinedOutput(); err != nil {
		t.Skipf("namespaces cannot be made here: %v: %s", err, out)
	}
	test := []string{os.Args[0], "-test.v", "-test.timeout=3m", "-test.run=^" + t.Name() + "$"}
	cmd := exec.Command("unshare", slices.Concat(args, test)...)
	cmd.Env = append(os.Environ(), variable+"="+t.Name())
	out, err := cmd.CombinedOutput()
	if err != nil || !strings.Contains(string(out), "--- PASS: "+t.Name()) {
		t.Fatalf("the run in namespaces did not pass: %v\n%s", err, out)
	}
	return false
}
