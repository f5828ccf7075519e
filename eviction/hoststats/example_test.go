package hoststats_test

import (
	"context"
	"fmt"
	"log"
	"testing/fstest"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/hoststats"
)

func Example() {
	// A cgroup v2 node of 4 GiB. Leave FS out to read the real one.
	observer, err := hoststats.New(hoststats.Config{FS: fstest.MapFS{
		"proc/meminfo":                     {Data: []byte("MemTotal: 4194304 kB\n")},
		"sys/fs/cgroup/cgroup.controllers": {Data: []byte("memory pids\n")},
		"sys/fs/cgroup/memory.stat":        {Data: []byte("anon 1073741824\nfile 1073741824\ninactive_file 536870912\n")},
	}})
	if err != nil {
		log.Fatal(err)
	}
	observation, err := observer.Observe(context.Background(), eviction.Memory)
	if err != nil {
		log.Fatal(err)
	}
	memory := observation.Signals[eviction.MemoryAvailable]
	fmt.Printf("%d of %d MiB available\n", memory.Available>>20, memory.Capacity>>20)
	// Output: 2560 of 4096 MiB available
}
