// Package planted shows that the simulation finds bugs, by planting some. It has only tests.
//
// A bug is a comment "//planted:NAME" at the end of a statement's first line, and a row in
// bugs_test.go that says what goes wrong with that statement. The comment moves with the code, so
// the statement can be renamed, reworded or moved to another file. No file is changed, and no
// shipped program has any of it: the tests are built through an overlay.
//
//	go test ./internal/planted              checks that each bug still has its comment
//	go test ./internal/planted -planted -v  plants each, and prints its story and how soon it was found
package planted
