package opexec_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/podrig/podrig/opexec"
)

func ExampleExecutor_Start() {
	ctx := context.Background()
	executor, err := opexec.New(opexec.Config{})
	if err != nil {
		log.Fatal(err)
	}
	cloudAnswers := make(chan struct{})
	for _, node := range []string{"n1", "n2", "n1"} {
		_, err := executor.Start(ctx, opexec.Operation{
			Key:  opexec.Key{Volume: "data", Node: node},
			Name: "attach",
			Func: func(context.Context) error { <-cloudAnswers; return nil },
		})
		fmt.Println(node, "busy:", errors.Is(err, opexec.ErrBusy))
	}
	close(cloudAnswers)
	fmt.Println(executor.Wait(ctx))
	// Output:
	// n1 busy: false
	// n2 busy: false
	// n1 busy: true
	// <nil>
}

func ExampleExecutor_TryLock() {
	executor, err := opexec.New(opexec.Config{})
	if err != nil {
		log.Fatal(err)
	}
	unlock, err := executor.TryLock(opexec.Key{Volume: "data", Pod: "web"}, "publish")
	if err != nil {
		log.Fatal(err)
	}
	defer unlock()

	_, err = executor.TryLock(opexec.Key{Volume: "data"}, "unstage")
	fmt.Println(err)
	// Output:
	// opexec: "unstage" (volume "data") is blocked: "publish" (volume "data", pod "web") is running
}
