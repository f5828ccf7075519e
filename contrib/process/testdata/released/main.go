// This program is built against the release 0af9fba. It leaves a folder with running
// containers behind, for today's code to adopt.
package main

import (
	"context"
	"log"
	"os"
	"time"

	"github.com/podrig/podrig/contrib/process"
	"github.com/podrig/podrig/pleg"
)

func main() {
	ctx, dir := context.Background(), os.Args[1]
	r, err := process.Open(ctx, dir, process.Config{Adopt: true})
	check(err)
	start := func(pod pleg.PodID, script string) string {
		id, err := r.Start(ctx, pod, process.Container{
			Name: "main", Image: "v1", PodName: "name", Env: []string{"WORD=yes"}, Dir: dir,
			Command: []string{"sh", "-c", script, "sh", dir},
		})
		check(err)
		return id
	}
	awaitLog := func(id, want string) {
		for data := []byte(nil); string(data) != want; time.Sleep(time.Millisecond) {
			data, _ = os.ReadFile(r.LogFile(id))
		}
	}

	start("web", "echo first; exit 3")
	for exited := false; !exited; time.Sleep(time.Millisecond) {
		status, _ := r.Inspect(ctx, "web")
		exited = status.Containers[0].State == pleg.StateExited
	}
	awaitLog(start("web", `setsid sh -c 'echo 1; sleep 600; :' "$1" &
		until [ -e proceed ]; do sleep 0.01; done; seq 2 50000; sleep 600`), "1\n")

	stopping := start("stopping", `trap 'echo term' TERM; (trap '' TERM; echo up; exec sleep 600) & while :; do wait; done`)
	awaitLog(stopping, "up\n")
	ended, cancel := context.WithCancel(ctx)
	cancel()
	_ = r.Stop(ended, stopping, time.Hour)
	awaitLog(stopping, "up\nterm\n")

	_, _ = r.Start(ctx, "failed", process.Container{Name: "main", Command: []string{"podrig-absent"}})
	check(r.Close())
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
