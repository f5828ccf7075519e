package startupmonitor

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
)

// HTTPCheckerConfig tunes [NewHTTPChecker]. Its zero value works.
type HTTPCheckerConfig struct {
	// RevisionHeader is the response header in which the server names its
	// revision. Default: X-Revision.
	RevisionHeader string
	// Transport carries the requests; set it for a private CA or credentials.
	// Default: no proxy, and a new connection each time, since a kept one could
	// lead to the old pod.
	Transport http.RoundTripper
}

// HTTPChecker finds a revision ready when a GET of a URL answers with a 2xx
// status. It follows no redirect.
//
// A server that does not name its revision cannot promote one by itself. Use
// [All] to combine it with a checker that knows which revision is running.
type HTTPChecker struct {
	url    *url.URL
	header string
	client http.Client
}

// NewHTTPChecker returns a checker of an http or https URL.
func NewHTTPChecker(readyURL string, cfg HTTPCheckerConfig) (*HTTPChecker, error) {
	u, err := url.Parse(readyURL)
	if err != nil {
		return nil, fmt.Errorf("startupmonitor: readiness URL: %w", err)
	}
	if u.Scheme != "http" && u.Scheme != "https" || u.Host == "" {
		return nil, fmt.Errorf("startupmonitor: readiness URL %q: want http://HOST/PATH or https://HOST/PATH", u.Redacted())
	}
	if cfg.Transport == nil {
		cfg.Transport = &http.Transport{DisableKeepAlives: true}
	}
	return &HTTPChecker{
		url:    u,
		header: cmp.Or(cfg.RevisionHeader, "X-Revision"),
		client: http.Client{
			Transport:     cfg.Transport,
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	}, nil
}

// Check implements [Checker].
func (c *HTTPChecker) Check(ctx context.Context, _ Live) (Status, error) {
	status, err := c.get(ctx)
	if err != nil {
		return Status{}, fmt.Errorf("startupmonitor: %w", err)
	}
	return status, nil
}

func (c *HTTPChecker) get(ctx context.Context) (Status, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, c.url.String(), nil)
	if err != nil {
		return Status{}, err
	}
	resp, err := c.client.Do(req)
	if err != nil {
		return Status{}, err
	}
	defer resp.Body.Close()
	status := Status{Ready: resp.StatusCode/100 == 2}
	if named := resp.Header.Get(c.header); named != "" {
		if status.Revision, err = strconv.Atoi(named); err != nil || status.Revision < 1 {
			return Status{}, fmt.Errorf("header %s is %q; want a revision from 1 up", c.header, named)
		}
	}
	if !status.Ready {
		body, _ := io.ReadAll(io.LimitReader(resp.Body, maxMessage)) // the status says enough
		status.Reason = ReasonNotReady
		status.Message = fmt.Sprintf("%s answered %s: %s", c.url.Redacted(), resp.Status, strings.TrimSpace(string(body)))
	}
	return status, nil
}
