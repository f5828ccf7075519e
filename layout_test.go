package podrig_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/podrig/podrig"

func goCommand(t *testing.T, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), "GOWORK=off"), t.Output()
	out, err := cmd.Output()
	require.NoError(t, err)
	return string(out)
}

func TestRootRequiresThreeModules(t *testing.T) {
	var mod struct {
		Require []struct {
			Path     string
			Indirect bool
		}
	}
	require.NoError(t, json.Unmarshal([]byte(goCommand(t, "mod", "edit", "-json")), &mod))
	var direct []string
	for _, r := range mod.Require {
		if !r.Indirect {
			direct = append(direct, r.Path)
		}
	}
	require.Equal(t, []string{"github.com/benbjohnson/clock", "github.com/stretchr/testify", "golang.org/x/sync"}, direct)
}

// mayImport is the import graph, by path within the module.
func mayImport(from, to string) bool {
	fromTop, _, _ := strings.Cut(from, "/")
	toTop, _, _ := strings.Cut(to, "/")
	switch {
	case fromTop == "examples": // so that a copy builds in any module
		return !slices.Contains(strings.Split(to, "/"), "internal") && toTop != "examples"
	case to == "pleg/podrun/podruntest": // it imports package testing
		return false
	case from == "pleg/podrun/podruntest": // it joins the parts, and so their fakes
		return toTop != "examples"
	case toTop == "internal":
		return true
	case strings.HasSuffix(from, "test") && fromTop == toTop: // fakes serve all of their package's tree
		return true
	case fromTop == "internal" || toTop == "examples" || strings.HasSuffix(to, "test"):
		return false
	case from != fromTop: // a subpackage builds on the seven and their subpackages
		return true
	}
	return from == "pleg" && to == "podcache"
}

func TestImportRule(t *testing.T) {
	for edge, want := range map[[2]string]bool{
		{"pleg", "podcache"}:                          true,
		{"opexec/reconcile", "workqueue"}:             true,
		{"eviction/admission", "workqueue/lifecycle"}: true,
		{"opexec", "workqueue"}:                       false,
		{"workqueue", "workqueue/lifecycle"}:          false,
		{"pleg/probe", "pleg/plegtest"}:               false,
		{"internal/alarm", "workqueue"}:               false,
		{"examples/miniagent", "internal/alarm"}:      false,
	} {
		assert.Equal(t, want, mayImport(edge[0], edge[1]), "%s imports %s", edge[0], edge[1])
	}
}

func TestImportsRunOneWay(t *testing.T) {
	listed := goCommand(t, "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...")
	require.Contains(t, listed, module+"/pleg ")
	for line := range strings.Lines(listed) {
		words := strings.Fields(line)
		from := strings.TrimPrefix(words[0], module+"/")
		for _, imported := range words[1:] {
			if to, ours := strings.CutPrefix(imported, module+"/"); ours {
				assert.True(t, mayImport(from, to), "%s imports %s", from, to)
			}
			forTests := imported == "testing" || path.Dir(imported) == "github.com/stretchr/testify"
			// Only package testing can open a synctest bubble or feed a fuzzer, and podruntest does both
			// for its users. No package but an example may import podruntest, so no program gets it unasked.
			if from == "pleg/podrun/podruntest" && imported == "testing" {
				continue
			}
			assert.False(t, forTests, "%s imports %s, which programs and vendor folders should not need", from, imported)
		}
	}
}

func TestExampleTestsCanBeCopied(t *testing.T) {
	listed := goCommand(t, "list", "-f", `{{join .TestImports " "}} {{join .XTestImports " "}}`, "./examples/...")
	require.Contains(t, listed, "testing/synctest")
	require.NotContains(t, listed, "/internal/")
	require.NotContains(t, listed, "testify")
}
