package planted

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const root = "../.."

// site is a marked statement, or a marked field of a literal.
type site struct {
	path     string
	source   string
	pkg      string
	node     ast.Node
	function *ast.FuncDecl
}

// The only file of a FileSet begins at position 1.
func offset(pos token.Pos) int { return int(pos) - 1 }

func (s site) text(n ast.Node) string { return s.source[offset(n.Pos()):offset(n.End())] }

// edit replaces the source from one position to another.
type edit struct {
	from, to token.Pos
	text     string
}

// A change returns the edits that make a site go wrong if the expression on is true.
type change func(s site, on string) []edit

// skip leaves the statement out.
func skip(s site, on string) []edit {
	return []edit{{s.node.Pos(), s.node.Pos(), "if !" + on + " { "}, {s.node.End(), s.node.End(), " }"}}
}

// zero gives the last value of a definition, a field or a return its type's zero value.
func zero(s site, on string) []edit {
	v := s.value()
	return []edit{{v.Pos(), v.End(), fmt.Sprintf("plantedZero(%s, %s)", on, s.text(v))}}
}

// swap calls another function in that value.
func swap(from, to string) change {
	return func(s site, on string) []edit {
		v := s.value()
		return []edit{{v.Pos(), v.End(), fmt.Sprintf("plantedPick(%s, %s, %s)", on, strings.Replace(s.text(v), from+"(", to+"(", 1), s.text(v))}}
	}
}

// always makes the condition of an if true.
func always(s site, on string) []edit {
	at := s.node.(*ast.IfStmt).Cond.Pos()
	return []edit{{at, at, on + " || "}}
}

// before puts code in front of the statement.
func before(code string) change {
	return func(s site, on string) []edit {
		return []edit{{s.node.Pos(), s.node.Pos(), fmt.Sprintf("if %s { %s }; ", on, code)}}
	}
}

// last runs the statement after the rest of its function, which has to return only an error.
func last(s site, on string) []edit {
	rest := s.source[offset(s.node.End()):offset(s.function.Body.Rbrace)]
	return before(fmt.Sprintf("if err := func() error {%s}(); err != nil { return err }; %s; return nil", rest, s.text(s.node)))(s, on)
}

func (s site) value() ast.Expr {
	switch n := s.node.(type) {
	case *ast.AssignStmt:
		return n.Rhs[len(n.Rhs)-1]
	case *ast.ReturnStmt:
		return n.Results[len(n.Results)-1]
	}
	return s.node.(*ast.KeyValueExpr).Value
}

// support is added to each package that has a bug.
const support = `package %s

import "os"

var plantedBug = os.Getenv("PODRIG_PLANTED")

func plantedPick[T any](on bool, wrong, right T) T {
	if on {
		return wrong
	}
	return right
}

func plantedZero[T any](on bool, right T) (wrong T) { return plantedPick(on, wrong, right) }
`

var marker = regexp.MustCompile(`//planted:([a-z-]+)\r?$`)

// findSites returns the marked places of the root module, by name.
func findSites(t *testing.T) map[string]site {
	sites := map[string]site{}
	require.NoError(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{".git", "contrib", "hack", "vendor"}, entry.Name()):
			return fs.SkipDir
		case filepath.Ext(path) != ".go":
			return nil
		}
		source, err := os.ReadFile(path)
		for i, line := range strings.Split(string(source), "\n") {
			if found := marker.FindStringSubmatch(line); found != nil {
				require.NotContains(t, sites, found[1], "two places have one name")
				sites[found[1]] = siteAt(t, path, string(source), i+1)
			}
		}
		return err
	}))
	return sites
}

// siteAt returns the outermost statement or field that begins on a line.
func siteAt(t *testing.T, path, source string, line int) site {
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, path, source, 0)
	require.NoError(t, err)
	path, err = filepath.Abs(path)
	require.NoError(t, err)
	s := site{path: path, source: source, pkg: file.Name.Name}
	for n := range ast.Preorder(file) {
		switch n := n.(type) {
		case *ast.FuncDecl:
			s.function = n
		case ast.Stmt, *ast.KeyValueExpr:
			if s.node = n; files.Position(n.Pos()).Line == line {
				return s
			}
		}
	}
	require.FailNow(t, "no statement begins on this line", "%s:%d", path, line)
	return s
}

// plant returns the files that differ with every bug in them, each behind a switch.
func plant(t *testing.T) map[string]string {
	sites, files, edits := findSites(t), map[string]string{}, map[string][]edit{}
	for _, bug := range bugs {
		s, ok := sites[bug.name]
		require.True(t, ok, "no line has the comment //planted:%s", bug.name)
		delete(sites, bug.name)
		files[s.path], files[filepath.Join(filepath.Dir(s.path), "planted.go")] = s.source, fmt.Sprintf(support, s.pkg)
		edits[s.path] = append(edits[s.path], bug.change(s, fmt.Sprintf("(plantedBug == %q)", bug.name))...)
	}
	for name := range sites {
		t.Errorf("bugs_test.go has no row for %s", name)
	}
	for path, list := range edits {
		slices.SortFunc(list, func(a, b edit) int { return int(b.from - a.from) }) // so that none moves the next
		for _, e := range list {
			files[path] = files[path][:offset(e.from)] + e.text + files[path][offset(e.to):]
		}
	}
	return files
}
