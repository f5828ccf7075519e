//go:build linux

package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	testpb "google.golang.org/grpc/interop/grpc_testing"
)

const (
	clients = 4
	pause   = 20 * time.Millisecond // between one client's calls, which bounds the load
)

// client keeps one connection for as long as it may, and adds no retry to its library's own.
type client interface {
	call(ctx context.Context) error
	Close() error
}

func startLoad(p protocol, front port) (stop func() (calls int, failures []error)) {
	var (
		loops    sync.WaitGroup
		stopped  = make(chan struct{})
		mu       sync.Mutex // guards calls and failures
		calls    int
		failures []error
	)
	for range clients {
		loops.Go(func() {
			c := newClient(p, front)
			defer c.Close()
			for {
				ctx, cancel := context.WithTimeout(context.Background(), patience)
				err := c.call(ctx)
				cancel()
				mu.Lock()
				calls++
				if err != nil {
					failures = append(failures, err)
				}
				mu.Unlock()
				select {
				case <-stopped:
					return
				case <-time.After(pause):
				}
			}
		})
	}
	return func() (int, []error) {
		close(stopped)
		loops.Wait()
		return calls, failures
	}
}

func newClient(p protocol, front port) client {
	switch p {
	case gRPC:
		conn, err := grpc.NewClient("passthrough:///"+front.String(), grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
		if err != nil {
			panic(err) // only for a bad option
		}
		return grpcClient{conn}
	case rawTCP:
		return &tcpClient{front: front}
	}
	return httpClient{&http.Transport{Protocols: httpProtocols(p)}, "http://" + front.String()}
}

func httpProtocols(p protocol) *http.Protocols {
	only := new(http.Protocols)
	only.SetHTTP1(p == http1)
	only.SetUnencryptedHTTP2(p != http1)
	return only
}

type grpcClient struct{ *grpc.ClientConn }

func (c grpcClient) call(ctx context.Context) error {
	_, err := testpb.NewTestServiceClient(c).EmptyCall(ctx, &testpb.Empty{})
	return err
}

type httpClient struct {
	transport *http.Transport
	url       string
}

// call posts, because net/http would hide a failed GET by trying again.
func (c httpClient) call(ctx context.Context) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url, strings.NewReader(request))
	if err != nil {
		return err
	}
	resp, err := c.transport.RoundTrip(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err == nil && string(body) != reply {
		return fmt.Errorf("%s: %q", resp.Status, body)
	}
	return err
}

func (c httpClient) Close() error {
	c.transport.CloseIdleConnections()
	return nil
}

type tcpClient struct {
	front port
	conn  net.Conn // nil until a call needs it
}

func (c *tcpClient) call(ctx context.Context) (err error) {
	if c.conn == nil {
		if c.conn, err = new(net.Dialer).DialContext(ctx, "tcp", c.front.String()); err != nil {
			return err
		}
	}
	deadline, _ := ctx.Deadline()
	_ = c.conn.SetDeadline(deadline)
	_, _ = io.WriteString(c.conn, request) // the read reports a broken connection
	answer, err := bufio.NewReader(c.conn).ReadString('\n')
	if answer != reply {
		c.Close()
	}
	return err
}

func (c *tcpClient) Close() error {
	if c.conn != nil {
		c.conn.Close()
		c.conn = nil
	}
	return nil
}
