package probe

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"

	"github.com/podrig/podrig/internal/bounded"
)

// UserAgent is what the checks send. Servers tell probes from traffic by its
// prefix, which is the kubelet's; package drain does.
const UserAgent = "kube-probe/podrig"

const (
	maxBodyBytes   = 10 << 10
	maxHeaderBytes = 256 << 10
	maxRedirects   = 10
)

// TCP returns a check that passes if a connection to address, as "host:port", opens.
func TCP(address string) Check {
	return func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err != nil {
			return markNotRun(err)
		}
		_ = conn.Close() // it has opened, which is all that was asked
		return nil
	}
}

// HTTP returns a check that passes if a GET of url has a status from 200 to 399.
//
// As the kubelet does, it opens a connection for each check, uses no proxy, does
// not verify certificates, and reads at most 10 KiB of the body. It follows fewer
// than 10 redirects; one to another host is not followed, and passes. A reply with
// over 256 KiB of headers fails.
//
// The header may be nil. It can set Host, and replace User-Agent and Accept.
func HTTP(url string, header http.Header) Check {
	header = withDefaultHeaders(header)
	return func(ctx context.Context) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		if err != nil {
			return fmt.Errorf("%w: %w", ErrNotRun, err)
		}
		request.Header = header.Clone()
		request.Host = cmp.Or(header.Get("Host"), request.Host)
		// A Transport goes on connecting after the request has ended. Against a process
		// that hangs, each check would leave a TLS handshake waiting for ever. The
		// client is this call's own, so that closing it cuts no other call short.
		client := newClient()
		defer client.CloseIdleConnections()
		response, err := client.Do(request)
		if err != nil {
			return bounded.Error(markNotRun(err), maxMessageBytes) // it may quote the reply
		}
		defer response.Body.Close()
		if response.StatusCode < http.StatusOK || response.StatusCode >= http.StatusBadRequest {
			// The body stays out of the message, since it may hold secrets.
			return fmt.Errorf("the HTTP status is %d", response.StatusCode)
		}
		_, err = io.Copy(io.Discard, io.LimitReader(response.Body, maxBodyBytes))
		return bounded.Error(err, maxMessageBytes)
	}
}

func newClient() *http.Client {
	return &http.Client{
		Transport: &http.Transport{
			TLSClientConfig:        &tls.Config{InsecureSkipVerify: true},
			ForceAttemptHTTP2:      true,
			DisableKeepAlives:      true,
			DisableCompression:     true,
			MaxResponseHeaderBytes: maxHeaderBytes,
		},
		CheckRedirect: checkRedirect,
	}
}

// markNotRun adds ErrNotRun to the error of a dial that got no socket. Otherwise an
// agent that is out of descriptors would fail every container's liveness probe.
func markNotRun(err error) error {
	var failed *os.SyscallError
	if errors.As(err, &failed) && failed.Syscall == "socket" {
		return fmt.Errorf("%w: %w", ErrNotRun, err)
	}
	return err
}

func withDefaultHeaders(given http.Header) http.Header {
	header := http.Header{}
	for name, values := range given {
		for _, value := range values {
			header.Add(name, value) // Add makes the name canonical
		}
	}
	if _, set := header["User-Agent"]; !set {
		header.Set("User-Agent", UserAgent)
	}
	if _, set := header["Accept"]; !set {
		header.Set("Accept", "*/*")
	}
	if header.Get("Accept") == "" {
		header.Del("Accept") // as on a kubelet, an empty one asks for none to be sent
	}
	return header
}

func checkRedirect(next *http.Request, via []*http.Request) error {
	if next.URL.Hostname() != via[0].URL.Hostname() {
		return http.ErrUseLastResponse
	}
	if len(via) >= maxRedirects {
		return errors.New("too many redirects")
	}
	return nil
}
