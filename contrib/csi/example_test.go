package csi_test

import (
	"context"
	"fmt"
	"log"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/podrig/podrig/contrib/csi"
	"github.com/podrig/podrig/opexec/attach"
)

func Example() {
	ctx := context.Background()
	conn, err := grpc.NewClient("unix:///csi/csi.sock", grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()
	driver, err := csi.New(ctx, conn, csi.Config{})
	if err != nil {
		log.Fatal(err)
	}
	attacher, err := attach.New(driver, attach.Config{})
	if err != nil {
		log.Fatal(err)
	}
	publishContext, err := attacher.Attach(ctx, attach.Request[csi.Data]{
		Volume: "vol-1", Node: "i-42", Mode: attach.ReadWriteOnce,
		Data: csi.Data{Secrets: csi.Secrets{"token": "..."}},
	})
	fmt.Println(publishContext, err)
}

func ExampleSecrets() {
	fmt.Println(csi.Secrets{"token": "hunter2"})
	// Output: [redacted]
}
