// Upgrade runs each binary in turn as the HTTP server at ADDRESS, and goes back to the
// one before if it does not come up. The server answers with its own SHA-256.
//
//	go build -o v1 ./server && go build -o v2 -ldflags=-X=main.hang=yes ./server
//	go run . /tmp/upgrade 127.0.0.1:8080 v1 v2
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"time"

	"github.com/podrig/podrig/startupmonitor"
	"github.com/podrig/podrig/startupmonitor/linkstore"
)

func main() {
	if len(os.Args) < 4 {
		log.Fatal("usage: upgrade NEW_DIR ADDRESS BINARY...")
	}
	ctx, dir, address := context.Background(), os.Args[1], os.Args[2]
	must(0, os.Mkdir(dir, 0o755)) // a new one, since no server of an earlier run is left
	var server *exec.Cmd
	stop := func() {
		if server != nil && server.Process != nil {
			_ = server.Process.Kill()
			_ = server.Wait()
		}
	}
	defer stop()
	restart := func(context.Context, startupmonitor.Live) error { // or: systemctl restart
		stop()
		server = exec.Command(dir+"/server", address)
		return server.Start()
	}

	store := must(linkstore.New(linkstore.Layout{Link: dir + "/server", Dir: dir + "/store"}, linkstore.Config{Activate: restart}))
	checker := must(startupmonitor.NewHTTPVersionChecker("http://"+address, nil, startupmonitor.HTTPCheckerConfig{}))
	monitor := must(startupmonitor.New(store, checker, startupmonitor.Config{Timeout: 5 * time.Second, StabilityWindow: time.Second}))
	for _, binary := range os.Args[3:] {
		must(store.Install(ctx, binary, "")) // with no version given, it is the file's SHA-256
		result := must(monitor.Run(ctx))
		fmt.Printf("revision %d: %s; %d is live\n", result.Revision, result.Outcome, result.LiveRevision)
	}
	fmt.Println("serving; press Enter to stop")
	_, _ = fmt.Scanln()
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Panic(err) // unlike Fatal, it lets main stop the server
	}
	return value
}
