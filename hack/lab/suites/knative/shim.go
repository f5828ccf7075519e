//go:build suite

// Package handlers gives the tests of Knative's Drainer that of contrib/knative.
package handlers

import (
	"net/http"
	"net/http/httptest"

	_ "knative.dev/pkg/network/handlers" // the peer

	"github.com/podrig/podrig/contrib/knative"
)

type Drainer = knative.Drainer

// isKProbe reports whether a Drainer answers r itself.
func isKProbe(r *http.Request) bool {
	answered := true
	d := &Drainer{Inner: http.HandlerFunc(func(http.ResponseWriter, *http.Request) { answered = false })}
	d.ServeHTTP(httptest.NewRecorder(), r)
	return answered
}

func serveKProbe(w http.ResponseWriter, r *http.Request) { new(Drainer).ServeHTTP(w, r) }
