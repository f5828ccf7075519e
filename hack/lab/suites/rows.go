package main

import (
	"go/ast"
	"go/token"
	"slices"
	"strings"
)

// splitRows turns a test's loops over tables into subtests:
//
//	for key, row := range table { t.Run(rowsfmt.Sprint(key), func(t *testing.T) { BODY }) }
//
// It also drops the test's calls of other tests, whose rows would be counted twice.
func splitRows(test *ast.BlockStmt) {
	test.List = slices.DeleteFunc(test.List, callsTest)
	for _, statement := range test.List {
		loop, ok := statement.(*ast.RangeStmt)
		if !ok {
			continue
		}
		key := loop.Key.(*ast.Ident)
		if key.Name == "_" {
			key.Name = "row"
		}
		t := &ast.Field{Names: []*ast.Ident{ast.NewIdent("t")}, Type: &ast.StarExpr{X: selector("testing", "T")}}
		run := &ast.CallExpr{Fun: selector("t", "Run"), Args: []ast.Expr{
			&ast.CallExpr{Fun: selector("rowsfmt", "Sprint"), Args: []ast.Expr{ast.NewIdent(key.Name)}},
			&ast.FuncLit{Type: &ast.FuncType{Params: &ast.FieldList{List: []*ast.Field{t}}}, Body: loop.Body},
		}}
		loop.Body = &ast.BlockStmt{List: []ast.Stmt{&ast.ExprStmt{X: run}}}
	}
}

// importForRows gives a file the import that splitRows uses, if it does.
func importForRows(file *ast.File) {
	if qualifiers(file)("rowsfmt") {
		imports := file.Decls[0].(*ast.GenDecl)
		imports.Specs = append(imports.Specs, &ast.ImportSpec{Name: ast.NewIdent("rowsfmt"), Path: &ast.BasicLit{Kind: token.STRING, Value: `"fmt"`}})
	}
}

func callsTest(statement ast.Stmt) bool {
	if expression, ok := statement.(*ast.ExprStmt); ok {
		if call, ok := expression.X.(*ast.CallExpr); ok {
			name, ok := call.Fun.(*ast.Ident)
			return ok && strings.HasPrefix(name.Name, "Test")
		}
	}
	return false
}

func selector(x, name string) ast.Expr {
	return &ast.SelectorExpr{X: ast.NewIdent(x), Sel: ast.NewIdent(name)}
}
