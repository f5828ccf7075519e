//go:build unix

package main

import (
	"bufio"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

func TestUpgradesAndFallsBack(t *testing.T) {
	dir := t.TempDir()
	build := func(name string, args ...string) string {
		path := filepath.Join(dir, name)
		out, err := exec.CommandContext(t.Context(), "go", append([]string{"build", "-buildvcs=false", "-o", path}, args...)...).CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		return path
	}
	v1 := build("v1", "-ldflags=-s", "./server")
	v2 := build("v2", "-ldflags=-s -buildid=v2", "./server")
	hangs := build("v3", "-ldflags=-s -X=main.hang=yes", "./server")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	address := listener.Addr().String()
	check(t, listener.Close())

	upgrade := exec.Command(build("upgrade", "-ldflags=-s", "."), filepath.Join(dir, "run"), address, v1, v2, hangs)
	upgrade.Stderr = os.Stderr
	stdin, err := upgrade.StdinPipe()
	check(t, err)
	stdout, err := upgrade.StdoutPipe()
	check(t, err)
	check(t, upgrade.Start())
	defer func() { check(t, errors.Join(stdin.Close(), upgrade.Wait())) }()

	lines := bufio.NewScanner(stdout)
	for _, want := range []string{"revision 1: Promoted; 1 is live", "revision 2: Promoted; 2 is live", "revision 3: FellBack; 2 is live"} {
		if lines.Scan(); lines.Text() != want {
			t.Fatalf("it printed %q, not %q", lines.Text(), want)
		}
	}
	binary, err := os.ReadFile(v2)
	check(t, err)
	want := fmt.Sprintf("%x\n", sha256.Sum256(binary))
	// The server that was fallen back to may still be starting.
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		got, err := get("http://" + address)
		if got == want {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("the server answers %q, not %q: %v", got, want, err)
		}
	}
}

func get(url string) (string, error) {
	resp, err := http.Get(url)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return string(body), err
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
