//go:build unix

package draine2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

const (
	pace             = 5 * time.Millisecond // bounds the load
	failureThreshold = 3                    // so requests go on arriving during a drain
)

// client speaks one version of HTTP, without TLS.
type client struct {
	http.Client
	major  int
	served atomic.Int64
}

func newClient(t *testing.T, major int) *client {
	protocols := new(http.Protocols)
	protocols.SetHTTP1(major == 1)
	protocols.SetUnencryptedHTTP2(major == 2)
	c := &client{Client: http.Client{Transport: &http.Transport{Protocols: protocols}}, major: major}
	t.Cleanup(c.CloseIdleConnections)
	return c
}

// send fails on anything but a whole 200. It posts, because a client would
// hide a failed GET by trying again.
func (c *client) send(ctx context.Context, url, userAgent string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, nil)
	if err != nil {
		return err
	}
	req.Header.Set("User-Agent", userAgent)
	resp, err := c.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if resp.StatusCode != http.StatusOK || resp.ProtoMajor != c.major {
		return fmt.Errorf("%s %s: %s", resp.Proto, resp.Status, body)
	}
	return err
}

// balancer sends requests for as long as it believes that the pod is ready.
type balancer struct {
	clients []*client

	mu         sync.RWMutex // read-held across each request
	inRotation bool
}

func startBalancer(t *testing.T, url string) (b *balancer, stop func()) {
	b = &balancer{clients: []*client{newClient(t, 1), newClient(t, 2)}}
	ctx, cancel := context.WithCancel(t.Context())
	var loops sync.WaitGroup
	repeat := func(f func()) {
		loops.Go(func() {
			for {
				select {
				case <-ctx.Done():
					return
				case <-time.After(pace):
					f()
				}
			}
		})
	}

	prober, failures := newClient(t, 1), failureThreshold
	repeat(func() {
		failures++
		if prober.send(ctx, url, "kube-probe/1.34") == nil {
			failures = 0
		}
		if ready := failures < failureThreshold; ready != b.routes() {
			b.mu.Lock()
			defer b.mu.Unlock()
			b.inRotation = ready
		}
	})
	for _, c := range b.clients {
		for range 2 {
			repeat(func() {
				b.mu.RLock()
				defer b.mu.RUnlock()
				if b.inRotation && assert.NoError(t, c.send(ctx, url, "load"), "HTTP/%d", c.major) {
					c.served.Add(1)
				}
			})
		}
	}
	stop = func() { cancel(); loops.Wait() }
	t.Cleanup(stop)
	return b, stop
}

// routes is false only once all its requests have been answered.
func (b *balancer) routes() bool {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return b.inRotation
}
