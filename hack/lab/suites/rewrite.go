package main

import (
	"bytes"
	"go/ast"
	"go/parser"
	"go/printer"
	"go/token"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// rewriter leaves declarations out of the peer's files, and redirects their imports.
// Inside a declaration it changes only what [splitRows] does, so every check runs as it was written.
type rewriter struct {
	imports          map[string]string
	omit, only, rows []string
	found            map[string]bool // the names that some file declared
}

func newRewriter(omit []string) *rewriter {
	return &rewriter{imports: map[string]string{}, omit: omit, found: map[string]bool{}}
}

func (r *rewriter) notFound() []string {
	return slices.DeleteFunc(slices.Concat(r.omit, r.only, r.rows), func(name string) bool { return r.found[name] })
}

func (r *rewriter) rewrite(filename string) ([]byte, error) {
	fset := token.NewFileSet()
	file, err := parser.ParseFile(fset, filename, nil, parser.ParseComments)
	if err != nil {
		return nil, err
	}
	usedBefore := qualifiers(file)
	r.omitDecls(file)
	usedAfter := qualifiers(file)
	for _, spec := range file.Imports {
		imported, _ := strconv.Unquote(spec.Path.Value) // it has been parsed
		names := likelyNames(spec, imported)
		if slices.ContainsFunc(names, usedBefore) && !slices.ContainsFunc(names, usedAfter) {
			// Only what was left out used it. A blank import of the original could cost a module.
			spec.Name = ast.NewIdent("_")
			spec.Path.Value = `"unsafe"`
		} else if to, ok := r.imports[imported]; ok {
			spec.Path.Value = strconv.Quote(to)
		}
	}
	importForRows(file)
	// With SourcePos, failures point at the peer's own file and line.
	var text bytes.Buffer
	err = (&printer.Config{Mode: printer.SourcePos, Tabwidth: 8}).Fprint(&text, fset, file)
	return text.Bytes(), err
}

func (r *rewriter) omitDecls(file *ast.File) {
	var kept []ast.Decl
	for _, decl := range file.Decls {
		var names []string
		switch decl := decl.(type) {
		case *ast.FuncDecl:
			if decl.Recv == nil && strings.HasPrefix(decl.Name.Name, "Benchmark") {
				continue
			}
			names = funcNames(decl)
			if slices.Contains(r.rows, decl.Name.Name) {
				splitRows(decl.Body)
			}
		case *ast.GenDecl:
			decl.Specs = slices.DeleteFunc(decl.Specs, func(spec ast.Spec) bool { return r.markOmitted(specNames(spec)) })
			if len(decl.Specs) == 0 {
				continue
			}
		}
		if !r.markOmitted(names) {
			kept = append(kept, decl)
		}
	}
	file.Decls = kept
}

// markOmitted notes the names of a declaration, and reports whether it is to be left out.
func (r *rewriter) markOmitted(names []string) (omitted bool) {
	for _, name := range names {
		r.found[name] = true
	}
	among := func(list []string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return slices.Contains(list, name) })
	}
	return among(r.omit) || len(names) > 0 && len(r.only) > 0 && !among(r.only) && !among(r.rows)
}

// funcNames returns a function's name, or a method's Type and Type.Method.
func funcNames(decl *ast.FuncDecl) []string {
	if decl.Recv != nil {
		for node := range ast.Preorder(decl.Recv.List[0].Type) {
			if receiver, ok := node.(*ast.Ident); ok {
				return []string{receiver.Name, receiver.Name + "." + decl.Name.Name}
			}
		}
	}
	return []string{decl.Name.Name}
}

func specNames(spec ast.Spec) (names []string) {
	switch spec := spec.(type) {
	case *ast.TypeSpec:
		names = append(names, spec.Name.Name)
	case *ast.ValueSpec:
		for _, name := range spec.Names {
			names = append(names, name.Name)
		}
	}
	return names
}

// qualifiers returns a test for whether a package's name stands before a dot in file as it is now.
func qualifiers(file *ast.File) func(name string) bool {
	used := map[string]bool{}
	for node := range ast.Preorder(file) {
		if selector, ok := node.(*ast.SelectorExpr); ok {
			if name, ok := selector.X.(*ast.Ident); ok && name.Obj == nil { // a variable has an Obj
				used[name.Name] = true
			}
		}
	}
	return func(name string) bool { return used[name] }
}

var majorVersion = regexp.MustCompile(`/v\d+$`)

// likelyNames has two answers for a path that ends in a version: k8s.io/api/core/v1 is
// v1, but k8s.io/klog/v2 is klog.
func likelyNames(spec *ast.ImportSpec, imported string) []string {
	if spec.Name != nil {
		return []string{spec.Name.Name}
	}
	return []string{path.Base(imported), path.Base(majorVersion.ReplaceAllString(imported, ""))}
}
