package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// build compiles the peer's files with the shim. It returns the test binary, which is
// in scratch beside a copy of the peer's testdata.
func (s *suite) build(ctx context.Context, scratch string) (binary string, err error) {
	peerDir, err := s.peerDir(ctx)
	if err != nil {
		return "", err
	}
	overlay, err := s.writeOverlay(ctx, peerDir, scratch)
	if err != nil {
		return "", err
	}
	err = os.CopyFS(filepath.Join(scratch, "testdata"), os.DirFS(filepath.Join(peerDir, "testdata")))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	binary = filepath.Join(scratch, "suite.test")
	_, err = s.goCommand(ctx, "test", "-c", "-vet=off", "-tags=suite", "-overlay", overlay, "-o", binary)
	return binary, err
}

// peerDir returns the package's folder in the module cache.
func (s *suite) peerDir(ctx context.Context) (string, error) {
	if s.Module == "" {
		return s.goCommand(ctx, "list", "-find", "-f", "{{.Dir}}", s.Package)
	}
	text, err := s.goCommand(ctx, "mod", "download", "-json", s.Module)
	if err != nil {
		return "", err
	}
	var module struct{ Path, Dir string }
	if err := json.Unmarshal([]byte(text), &module); err != nil {
		return "", err
	}
	return filepath.Join(module.Dir, strings.TrimPrefix(s.Package, module.Path)), nil
}

// writeOverlay puts the peer's files into the shim's folder. The reverse is not
// possible, since the go command lets no overlay change the module cache.
func (s *suite) writeOverlay(ctx context.Context, peerDir, scratch string) (overlay string, err error) {
	shim, err := s.goCommand(ctx, "list", "-e", "-tags=suite", "-f", "{{.ImportPath}}")
	if err != nil {
		return "", err
	}
	private, _ := s.splitPrivate()
	r := newRewriter(slices.Concat(s.Omit, private))
	r.only, r.rows = s.Only, s.Rows
	r.imports[s.Package] = shim
	maps.Copy(r.imports, s.Imports)

	replace := map[string]string{}
	for _, pattern := range s.Files {
		files, _ := filepath.Glob(filepath.Join(peerDir, pattern))
		if len(files) == 0 {
			return "", fmt.Errorf("no file of %s matches %s", s.Package, pattern)
		}
		for _, file := range files {
			text, err := r.rewrite(file)
			if err != nil {
				return "", err
			}
			name := "peer_" + filepath.Base(file)
			replace[filepath.Join(s.dir, name)] = filepath.Join(scratch, name)
			if err := os.WriteFile(filepath.Join(scratch, name), text, 0o600); err != nil {
				return "", err
			}
		}
	}
	if missing := r.notFound(); len(missing) > 0 {
		return "", fmt.Errorf("%s does not declare %v", s.Package, missing)
	}
	text, err := json.Marshal(struct{ Replace map[string]string }{replace})
	if err != nil {
		return "", err
	}
	overlay = filepath.Join(scratch, "overlay.json")
	return overlay, os.WriteFile(overlay, text, 0o600)
}

// goCommand runs in the suite's folder, which may be a module of its own.
func (s *suite) goCommand(ctx context.Context, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir = s.dir
	cmd.Env = append(cmd.Environ(), "GOWORK=off")
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("go %s: %w\n%s", args[0], err, out)
	}
	return strings.TrimSpace(string(out)), nil
}
