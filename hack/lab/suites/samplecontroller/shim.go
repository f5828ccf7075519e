//go:build suite

// This package is empty, since the sample needs nothing but its import line changed.
package main

import _ "k8s.io/sample-controller/pkg/generated/clientset/versioned/fake" // for the tests

func main() {}
