// Package attachtest is a fake storage system for testing code that attaches
// volumes.
//
//	driver, err := attachtest.NewDriver[struct{}](attachtest.Config{Latency: time.Second})
//	attacher, err := attach.New(driver, attach.Config{})
//	... // run your code
//	err = driver.Err()
//
// Its [Driver] takes time, fails on a seeded schedule, and does whatever it is
// asked, as a careless cloud would. [Driver.Err] then reports what should never
// have been asked: calls for one attachment that overlap, and an exclusive
// volume on two nodes.
//
// The fault that a call meets depends only on the seed, its method, volume and
// node, and how many such calls came before. So a seed replays, in whatever
// order goroutines run.
//
// For a whole program, see the recipe for [a fuzz test of your own code].
//
// [a fuzz test of your own code]: https://github.com/podrig/podrig/blob/main/docs/testing.md#fuzzing-one-package
package attachtest
