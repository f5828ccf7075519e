package startupmonitor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/podrig/podrig/internal/bounded"
)

const maxReplySize = 1 << 20

// HTTPCheckerConfig tunes an [HTTPChecker]. Its zero value works.
type HTTPCheckerConfig struct {
	// RevisionHeader is the response header in which the server names its
	// revision. Default: X-Revision.
	RevisionHeader string
	// WantVersion is the version that [NewHTTPVersionChecker] takes for the watched
	// revision. Default: [Live.Version].
	WantVersion string
	// Transport carries the requests; set it for a private CA or credentials.
	// Default: no proxy, and a new connection each time, since a kept one could
	// lead to the old pod.
	Transport http.RoundTripper
}

// HTTPChecker finds a revision ready when a GET of a URL answers with a 2xx
// status. It follows no redirect. A request that gets no reply is an error. Its
// messages hold nothing of a reply but the status code, and nothing of the URL's user,
// password or query, since those may be secret.
//
// A server that names neither its revision nor its version cannot promote one by
// itself. Use [All] to combine it with a checker that knows which is running.
type HTTPChecker struct {
	url         string
	shownURL    string
	cfg         HTTPCheckerConfig
	client      http.Client
	readVersion func(http.Header, []byte) (string, error) // nil: read cfg.RevisionHeader
}

// NewHTTPChecker returns a checker of an http or https URL, whose server names its
// revision in a header.
func NewHTTPChecker(readyURL string, cfg HTTPCheckerConfig) (*HTTPChecker, error) {
	u, err := url.Parse(readyURL)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" {
		return nil, errors.New("startupmonitor: the readiness URL is not of the form http://HOST/PATH or https://HOST/PATH")
	}
	cfg.RevisionHeader = cmp.Or(cfg.RevisionHeader, "X-Revision")
	if cfg.Transport == nil {
		cfg.Transport = &http.Transport{DisableKeepAlives: true, MaxResponseHeaderBytes: maxReplySize}
	}
	return &HTTPChecker{
		url:      readyURL,
		shownURL: u.Scheme + "://" + u.Host + u.EscapedPath(),
		cfg:      cfg,
		client: http.Client{
			Transport:     cfg.Transport,
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	}, nil
}

// NewHTTPVersionChecker returns a checker of a server that knows nothing of
// revisions, but tells its version, such as a release's name or a hash. A reply is
// from the watched revision if that version is [HTTPCheckerConfig.WantVersion].
//
// readVersion finds the version in a 2xx reply, whose body may have up to 1 MiB.
// If it is nil, the version is the body. White space around a version is ignored.
func NewHTTPVersionChecker(readyURL string, readVersion func(header http.Header, body []byte) (string, error), cfg HTTPCheckerConfig) (*HTTPChecker, error) {
	c, err := NewHTTPChecker(readyURL, cfg)
	if err != nil {
		return nil, err
	}
	c.readVersion = readVersion
	if readVersion == nil {
		c.readVersion = func(_ http.Header, body []byte) (string, error) { return string(body), nil }
	}
	return c, nil
}

// Check implements [Checker].
func (c *HTTPChecker) Check(ctx context.Context, watched Live) (Status, error) {
	status, err := c.get(ctx, watched)
	if err != nil {
		return Status{}, fmt.Errorf("startupmonitor: %w", err)
	}
	return status, nil
}

func (c *HTTPChecker) get(ctx context.Context, watched Live) (Status, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, c.url, nil)
	if err != nil {
		return Status{}, err
	}
	resp, err := c.client.Do(req)
	if failure := new(url.Error); errors.As(err, &failure) {
		failure.URL = c.shownURL
	}
	if err != nil {
		return Status{}, err
	}
	defer resp.Body.Close()

	status := Status{Ready: resp.StatusCode/100 == 2}
	if !status.Ready {
		status.Reason = ReasonNotReady
		status.Message = fmt.Sprintf("%s answered %d %s", c.shownURL, resp.StatusCode, http.StatusText(resp.StatusCode))
	}
	switch {
	case c.readVersion == nil:
		status.Revision, err = c.revisionIn(resp.Header)
	case status.Ready:
		status, err = c.compareVersion(resp, watched)
	}
	return status, err
}

// revisionIn returns 0 if the header names none.
func (c *HTTPChecker) revisionIn(header http.Header) (int, error) {
	named := header.Get(c.cfg.RevisionHeader)
	if named == "" {
		return 0, nil
	}
	revision, err := strconv.Atoi(named)
	if err != nil || revision < 1 {
		return 0, fmt.Errorf("header %s is not a revision from 1 up", c.cfg.RevisionHeader)
	}
	return revision, nil
}

func (c *HTTPChecker) compareVersion(resp *http.Response, watched Live) (Status, error) {
	want := strings.TrimSpace(cmp.Or(c.cfg.WantVersion, watched.Version))
	if want == "" {
		return Status{}, errors.New("the store knows no version of the revision; set HTTPCheckerConfig.WantVersion")
	}
	body, err := bounded.ReadAll(resp.Body, maxReplySize)
	if err != nil {
		return Status{}, fmt.Errorf("read the reply of %s: %w", c.shownURL, err)
	}
	got, err := c.readVersion(resp.Header, body)
	if err != nil {
		return Status{}, unreadableVersion{err}
	}
	if strings.TrimSpace(got) != want {
		return Status{Reason: ReasonWrongRevision, Message: fmt.Sprintf("%s answered with a version other than %q", c.shownURL, want)}, nil
	}
	return Status{Revision: watched.Revision, Ready: true}, nil
}

// unreadableVersion leaves its cause out of its text, since a parser's error may quote the body.
type unreadableVersion struct{ cause error }

func (e unreadableVersion) Error() string {
	return fmt.Sprintf("the reply has no readable version (%T)", e.cause)
}
func (e unreadableVersion) Unwrap() error { return e.cause }
