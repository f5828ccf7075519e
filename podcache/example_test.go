package podcache_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/podrig/podrig/podcache"
	"github.com/podrig/podrig/podcache/podcachetest"
)

// A worker sees its own change after one load, though the period is an hour.
func Example() {
	cache, err := podcache.New(podcache.Config[string, string]{})
	if err != nil {
		log.Fatal(err)
	}
	source := podcachetest.NewSource(cache)
	refresher, err := podcache.NewRefresher(cache, source, podcache.RefreshConfig{Period: time.Hour})
	if err != nil {
		log.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go func() { _ = refresher.Run(ctx) }()

	source.Set("web", "running")
	fmt.Println(cache.GetNewerThan(ctx, "web", time.Now()))
	source.Delete("web")
	_, err = cache.GetNewerThan(ctx, "web", time.Now())
	fmt.Println(err)
	// Output:
	// running <nil>
	// podcache: not found
}

// Of two reads, the one that began later wins, whichever ends first.
func ExampleCache_Begin() {
	cache, err := podcache.New(podcache.Config[string, string]{})
	if err != nil {
		log.Fatal(err)
	}
	slow, quick := cache.Begin(), cache.Begin()
	fmt.Println(cache.Set("web", "exited", quick))
	fmt.Println(cache.Set("web", "running", slow))
	fmt.Println(cache.Get("web"))
	// Output:
	// true
	// false
	// exited <nil>
}

// cloud is an API that returns all its machines in one call.
type cloud struct {
	cache    *podcache.Cache[string, string]
	describe func(ctx context.Context) (map[string]string, error)
}

// Changed already has every value, so it stores them and leaves nothing to load.
func (c cloud) Changed(ctx context.Context) ([]string, error) {
	began := c.cache.Begin()
	machines, err := c.describe(ctx)
	if err != nil {
		return nil, err
	}
	for name, state := range machines {
		c.cache.Set(name, state, began)
	}
	for name := range c.cache.All() {
		if _, ok := machines[name]; !ok {
			c.cache.Delete(name, began)
		}
	}
	return nil, nil
}

// Load serves waiters. It must read afresh: an answer kept from Changed would
// be older than the load that it is credited to.
func (c cloud) Load(ctx context.Context, name string) (string, error) {
	machines, err := c.describe(ctx)
	state, ok := machines[name]
	if err == nil && !ok {
		err = podcache.ErrNotFound
	}
	return state, err
}

// A source that reads all its values in one call, as a cloud API does.
func ExampleSource() {
	cache, err := podcache.New(podcache.Config[string, string]{})
	if err != nil {
		log.Fatal(err)
	}
	calls := 0
	refresher, err := podcache.NewRefresher(cache, cloud{cache, func(context.Context) (map[string]string, error) {
		calls++
		return map[string]string{"vm-1": "running", "vm-2": "stopped"}, nil
	}}, podcache.RefreshConfig{})
	if err != nil {
		log.Fatal(err)
	}
	if err := refresher.Step(context.Background()); err != nil {
		log.Fatal(err)
	}
	fmt.Println(cache.Get("vm-1"))
	fmt.Println(cache.Get("vm-2"))
	fmt.Println(calls, "call")
	// Output:
	// running <nil>
	// stopped <nil>
	// 1 call
}
