package queue

import (
	"go/ast"
	"go/parser"
	"go/token"
	"math"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"
	"golang.org/x/time/rate"
	clientqueue "k8s.io/client-go/util/workqueue"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/podrig/podrig/contrib/ctrlqueue"
	"github.com/podrig/podrig/contrib/prom"
	"github.com/podrig/podrig/workqueue"
)

func exportedNames(t *testing.T, pkg string) (names []string) {
	files, err := exec.CommandContext(t.Context(), "go", "list", "-f", "{{range .GoFiles}}{{$.Dir}}/{{.}}\n{{end}}", pkg).Output()
	require.NoError(t, err)
	for filename := range strings.Lines(strings.TrimSpace(string(files))) {
		file, err := parser.ParseFile(token.NewFileSet(), strings.TrimSpace(filename), nil, parser.SkipObjectResolution)
		require.NoError(t, err)
		ast.FileExports(file)
		for node := range ast.Preorder(file) {
			switch node := node.(type) {
			case *ast.FuncDecl:
				if node.Recv == nil {
					names = append(names, node.Name.Name)
				}
			case *ast.TypeSpec:
				names = append(names, node.Name.Name)
			case *ast.ValueSpec:
				names = append(names, node.Names[0].Name)
			}
		}
	}
	names = slices.DeleteFunc(names, func(name string) bool { return !ast.IsExported(name) }) // those inside functions
	require.NotEmpty(t, names)
	return names
}

func TestTheDropInHasExactlyClientGosNames(t *testing.T) {
	require.ElementsMatch(t, exportedNames(t, "k8s.io/client-go/util/workqueue"), exportedNames(t, "github.com/podrig/podrig/contrib/clientgo/workqueue"))
}

// contrib tests this with the oldest controller-runtime that it allows.
func TestMetricsJoinThoseOfTheCurrentControllerRuntime(t *testing.T) {
	m, err := prom.New(prom.Config{})
	require.NoError(t, err)
	registry := prometheus.NewRegistry()
	registry.MustRegister(m)
	q, err := ctrlqueue.New("pods", nil, workqueue.Config[int]{Hooks: m.Workqueue("pods")})
	require.NoError(t, err)
	defer q.ShutDown()
	m.WatchQueue("pods", q.Unwrap())
	q.Add(1)

	families, err := prometheus.Gatherers{ctrlmetrics.Registry, registry}.Gather()
	require.NoError(t, err)
	shared := 0
	for _, family := range families {
		if strings.HasPrefix(family.GetName(), "workqueue_") && len(family.GetMetric()) >= 2 {
			shared++
		}
	}
	require.Equal(t, 7, shared)
}

// These are the rows of the limiters' table in docs/migrating.
func TestLimitersWithOddSettings(t *testing.T) {
	for _, row := range []struct {
		base, limit, theirs, ours time.Duration
		refused                   bool
	}{
		{base: 0, limit: 0, theirs: 0, ours: 5 * time.Millisecond},
		{base: time.Minute, limit: time.Second, theirs: time.Second, refused: true},
		{base: -time.Second, limit: time.Second, theirs: -time.Second, refused: true},
	} {
		require.Equal(t, row.theirs, clientqueue.NewTypedItemExponentialFailureRateLimiter[int](row.base, row.limit).When(1))
		ours, err := workqueue.NewExponential[int](workqueue.ExponentialConfig{InitialBackoff: row.base, MaxBackoff: row.limit})
		require.Equal(t, row.refused, err != nil)
		if err == nil {
			require.Equal(t, row.ours, ours.When(1))
		}
	}
	theirs := clientqueue.TypedBucketRateLimiter[int]{Limiter: rate.NewLimiter(0, 0)}
	require.Equal(t, time.Duration(math.MaxInt64), theirs.When(1))
	ours, err := workqueue.NewTokenBucket[int](workqueue.TokenBucketConfig{})
	require.NoError(t, err)
	require.Zero(t, ours.When(1))
}
