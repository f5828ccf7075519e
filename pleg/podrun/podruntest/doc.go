// Package podruntest tests agents and runtimes that are built for package podrun.
//
// [Runtime] is a runtime in memory, whose containers and calls do what the test says.
package podruntest
