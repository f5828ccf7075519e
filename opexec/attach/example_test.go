package attach_test

import (
	"context"
	"fmt"
	"log"

	"github.com/podrig/podrig/opexec/attach"
	"github.com/podrig/podrig/opexec/attach/attachtest"
)

func Example() {
	ctx := context.Background()
	driver, err := attachtest.NewDriver[struct{}](attachtest.Config{})
	if err != nil {
		log.Fatal(err)
	}
	attacher, err := attach.New(driver, attach.Config{})
	if err != nil {
		log.Fatal(err)
	}

	// Before a restart, an attach to n1 was begun. Its outcome is unknown.
	if err := attacher.Restore(attach.Attachment{Volume: "db", Node: "n1", Mode: attach.ReadWriteOnce}); err != nil {
		log.Fatal(err)
	}
	move := attach.Request[struct{}]{Volume: "db", Node: "n2", Mode: attach.ReadWriteOnce}
	_, err = attacher.Attach(ctx, move)
	fmt.Println(err)

	if err := attacher.Detach(ctx, attach.Request[struct{}]{Volume: "db", Node: "n1"}); err != nil {
		log.Fatal(err)
	}
	fmt.Println(attacher.Attach(ctx, move))
	// Output:
	// attach: cannot attach volume "db" on node "n2" as ReadWriteOnce: it is held by node "n1" (uncertain, ReadWriteOnce)
	// map[device:/dev/db] <nil>
}
