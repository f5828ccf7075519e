//go:build suite

// Package workqueue is empty, since the controller needs nothing but its import line changed.
package workqueue

import _ "golang.org/x/time/rate" // for the test
