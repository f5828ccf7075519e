package drain_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os/signal"
	"syscall"
	"time"

	"github.com/podrig/podrig/drain"
)

// A server that drains on SIGTERM, with its preStop hook on an admin port.
func ExampleDrainer_Serve() {
	d, err := drain.New(drain.Config{QuietPeriod: 10 * time.Millisecond}) // seconds, in a pod
	if err != nil {
		log.Fatal(err)
	}
	app := http.NotFoundHandler()
	admin := http.NewServeMux()
	admin.Handle("GET /wait-for-drain", d.PreStopHandler())

	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	stop() // stands in for the signal
	err = d.Serve(ctx,
		drain.Server{HTTP: &http.Server{Addr: "127.0.0.1:0", Handler: d.Handler(app)}},
		drain.Server{HTTP: &http.Server{Addr: "127.0.0.1:0", Handler: admin}, Admin: true},
	)
	fmt.Println(err, d.Snapshot().State)
	// Output: <nil> shutting-down
}

// Work that is not HTTP holds a drain too.
func ExampleDrainer_Begin() {
	d, err := drain.New(drain.Config{QuietPeriod: time.Millisecond})
	if err != nil {
		log.Fatal(err)
	}
	end := d.Begin()
	go func() {
		defer end()
		fmt.Println("message handled")
	}()
	fmt.Println("drained:", d.Drain(context.Background()))
	fmt.Println("reset:", d.Reset(), "ready:", d.Ready())
	fmt.Println("shut down:", d.Shutdown(context.Background()))
	fmt.Println("reset:", d.Reset(), "ready:", d.Ready())
	// Output:
	// message handled
	// drained: <nil>
	// reset: true ready: true
	// shut down: <nil>
	// reset: false ready: false
}

// A TCP connection holds a drain from its first byte, until it has been idle for a while.
func ExampleDrainer_Listener() {
	d, err := drain.New(drain.Config{QuietPeriod: time.Millisecond})
	if err != nil {
		log.Fatal(err)
	}
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	l, err = d.Listener(l, drain.ListenerConfig{IdleTimeout: 10 * time.Millisecond})
	if err != nil {
		log.Fatal(err)
	}
	defer l.Close()
	go func() {
		for {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				_, _ = io.Copy(conn, conn)
			}()
		}
	}()

	client, err := net.Dial("tcp", l.Addr().String())
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	var echo string
	fmt.Fprintln(client, "hello")
	_, _ = fmt.Fscanln(client, &echo)
	fmt.Println(echo, d.Snapshot().InFlight)
	fmt.Println(d.Shutdown(context.Background()), d.Snapshot().InFlight)
	// Output:
	// hello 1
	// <nil> 0
}
