package reconcile_test

import (
	"context"
	"fmt"
	"log"

	"github.com/podrig/podrig/opexec/attach"
	"github.com/podrig/podrig/opexec/attach/attachtest"
	"github.com/podrig/podrig/opexec/reconcile"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// A pod with an exclusive volume moves to another node.
func Example() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	driver, err := attachtest.NewDriver[struct{}](attachtest.Config{})
	check(err)
	attacher, err := attach.New(driver, attach.Config{})
	check(err)
	volumes, err := reconcile.New(attacher, reconcile.Config{})
	check(err)
	volumes.MarkSynced() // there is nothing to restore
	go func() { check(volumes.Run(ctx)) }()

	check(volumes.Want("db-0", attach.Request[struct{}]{Volume: "db", Node: "n1", Mode: attach.ReadWriteOnce}))
	volumes.SetInUse("n1", "db")
	fmt.Println(volumes.Wait(ctx, "db", "n1"))

	check(volumes.Want("db-0", attach.Request[struct{}]{Volume: "db", Node: "n2", Mode: attach.ReadWriteOnce}))
	status, _ := volumes.Get("db", "n2")
	fmt.Println(status.Reason)

	volumes.SetInUse("n1") // it has unmounted
	_, err = volumes.Wait(ctx, "db", "n2")
	fmt.Println(driver.Nodes("db"), err)
	// Output:
	// map[device:/dev/db] <nil>
	// it is held by node "n1", where it is still in use
	// [n2] <nil>
}
