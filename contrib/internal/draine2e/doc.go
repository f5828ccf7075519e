// Package draine2e tests package drain as a sidecar uses it: in a reverse proxy
// before a real application process, over loopback sockets.
package draine2e
