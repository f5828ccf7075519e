package systemd_test

import (
	"context"
	"log"
	"log/slog"
	"os/signal"
	"syscall"

	"github.com/podrig/podrig/contrib/systemd"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/plegtest"
)

func ExampleNotify() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	statuses, err := pleg.New(plegtest.NewRuntime(plegtest.Config{}), pleg.Config{})
	if err != nil {
		log.Fatal(err)
	}
	go systemd.Notify(ctx, statuses.Healthy, slog.Default())
	log.Println(statuses.Run(ctx))
}
