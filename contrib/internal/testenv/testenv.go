//go:build linux

// Package testenv runs a test beside a real containerd, in the private
// namespaces of hack/with-containerd.
//
// Two variables steer it. PODRIG_CONTAINERD_DIRS lists, as PATH does, the folders
// of the containerds to test; without it, those tests skip. With
// PODRIG_E2E=required, a test that lacks root or a program fails in place of skipping.
//
// To run a test on cgroup v2, pass hack/with-cgroup2 to go test's -exec flag. There,
// PODRIG_CGROUP_DRIVER=systemd selects containerd's other cgroup driver.
package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// Unavailable skips the test, or fails it if PODRIG_E2E is "required".
func Unavailable(t testing.TB, format string, args ...any) {
	t.Helper()
	if os.Getenv("PODRIG_E2E") == "required" {
		t.Fatalf("PODRIG_E2E=required, but "+format, args...)
	}
	t.Skipf(format, args...)
}

// RequirePrograms calls Unavailable unless all the programs are on PATH.
func RequirePrograms(t testing.TB, programs ...string) {
	t.Helper()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			Unavailable(t, "%s is not on PATH", program)
		}
	}
}

// building makes parallel tests wait for one build.
var building sync.Mutex

// Build compiles a main package, once for all of a package's tests, and returns the program's path.
// Call it before WithContainerd, whose second runs of the test then get the same file. If the variable
// PODRIG_BUILT_NAME is set, it is the path of the program NAME, and nothing is compiled.
func Build(t *testing.T, importPath string) string {
	t.Helper()
	building.Lock()
	defer building.Unlock()
	name := path.Base(importPath)
	variable := "PODRIG_BUILT_" + strings.ToUpper(name)
	if built := os.Getenv(variable); built != "" {
		return built
	}
	require.Empty(t, os.Getenv("PODRIG_VM"), "the virtual machine is too slow to compile: build %s outside, and set %s to its path", name, variable)
	requireHost(t)
	self, err := os.Executable()
	require.NoError(t, err)
	program := filepath.Join(self+".built", name) // go test removes the folder that self is in
	out, err := exec.CommandContext(t.Context(), "go", "build", "-o", program, importPath).CombinedOutput()
	require.NoError(t, err, "building %s:\n%s", importPath, out)
	require.NoError(t, os.Setenv(variable, program))
	return program
}

// script returns the path of a file in hack/, which is above the test's folder.
func script(t testing.TB, name string) string {
	t.Helper()
	dir, err := os.Getwd()
	require.NoError(t, err)
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		file := filepath.Join(dir, "hack", name)
		if _, err := os.Stat(file); err == nil {
			return file
		}
	}
	Unavailable(t, "hack/%s is not above the test's folder", name)
	return ""
}

// LogTail logs the end of a file if the test fails.
func LogTail(t testing.TB, file string) {
	const lines = 40
	t.Cleanup(func() {
		if !t.Failed() {
			return
		}
		text, err := os.ReadFile(file)
		if err != nil {
			text = fmt.Append(nil, err)
		}
		all := strings.SplitAfter(string(text), "\n")
		t.Logf("the end of %s:\n%s", file, strings.Join(all[max(0, len(all)-lines):], ""))
	})
}
