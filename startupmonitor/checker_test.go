package startupmonitor_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	sm "github.com/podrig/podrig/startupmonitor"
	"github.com/podrig/podrig/startupmonitor/startupmonitortest"
)

func says(status sm.Status, err error) sm.Checker {
	return sm.CheckerFunc(func(context.Context, sm.Live) (sm.Status, error) { return status, err })
}

func TestAll(t *testing.T) {
	named := says(sm.Status{Revision: 2, Ready: true, Progress: []string{"a"}}, nil)
	unnamed := says(sm.Status{Ready: true, Progress: []string{"b"}}, nil)
	for name, tc := range map[string]struct {
		checkers []sm.Checker
		want     sm.Status
	}{
		"vouched for": {[]sm.Checker{named, unnamed}, sm.Status{Revision: 2, Ready: true, Progress: []string{"a", "b"}}},
		"unnamed":     {[]sm.Checker{unnamed}, sm.Status{Ready: true, Progress: []string{"b"}}},
		"old pod": {
			[]sm.Checker{named, says(sm.Status{Revision: 1, Ready: true, Hopeless: true}, nil)},
			sm.Status{Revision: 2, Reason: sm.ReasonWrongRevision, Message: "revision 1 answered, not 2", Progress: []string{"a"}},
		},
		"error": {
			[]sm.Checker{says(sm.Status{Ready: true}, errors.New("x")), named},
			sm.Status{Revision: 2, Reason: sm.ReasonCheckFailed, Message: "checker 1 of 2: x", Progress: []string{"a"}},
		},
		"hopeless speaks first": {
			[]sm.Checker{says(sm.Status{Reason: "A"}, nil), says(sm.Status{Revision: 2, Hopeless: true, Reason: "B"}, nil)},
			sm.Status{Revision: 2, Hopeless: true, Reason: "B"},
		},
	} {
		got, err := sm.All(tc.checkers...).Check(t.Context(), sm.Live{Revision: 2})
		require.NoError(t, err)
		got.Instance = ""
		require.Equal(t, tc.want, got, name)
	}
	_, err := sm.All().Check(t.Context(), sm.Live{Revision: 2})
	require.Error(t, err)
}

func TestHungMemberDoesNotHideProgress(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		slow := new(startupmonitortest.Checker)
		slow.Script(2, step{Hang: true}, ready(340*s))
		r.script.Script(2, slowStart()...)
		r.checker = sm.All(r.script, slow)
		result, err := r.try(t.Context(), sm.Config{})
		require.NoError(t, err)
		require.Equal(t, sm.OutcomePromoted, result.Outcome)
	})
}

func TestHTTPChecker(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		code, _ := strconv.Atoi(r.FormValue("code"))
		w.Header().Set("X-Revision", r.FormValue("revision"))
		w.Header().Set("Location", "/?code=200&revision=2")
		w.WriteHeader(code)
		_, _ = w.Write([]byte("password=hunter2\n"))
	}))
	defer server.Close()
	check := func(query string) (sm.Status, error) {
		checker, err := sm.NewHTTPChecker(server.URL+"/?"+query, sm.HTTPCheckerConfig{Transport: server.Client().Transport})
		require.NoError(t, err)
		return checker.Check(t.Context(), sm.Live{Revision: 2})
	}
	for query, want := range map[string]sm.Status{
		"code=200&revision=2": {Revision: 2, Ready: true},
		"code=200&revision=1": {Revision: 1, Ready: true},
		"code=200":            {Ready: true},
	} {
		got, err := check(query)
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
	for _, query := range []string{"code=503&revision=2", "code=302&revision=2"} {
		got, err := check(query)
		require.NoError(t, err)
		require.False(t, got.Ready)
		require.Regexp(t, `answered (503 Service Unavailable|302 Found)$`, got.Message)
	}
	_, err := check("code=200&revision=two")
	require.ErrorContains(t, err, "X-Revision")
	_, err = sm.NewHTTPChecker("localhost:80/readyz", sm.HTTPCheckerConfig{})
	require.ErrorContains(t, err, "http://")
}

func TestHTTPVersionChecker(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Revision", "9f86d08") // no number, and not read
		w.Header().Set("Server", "web/1.2.0")
		if r.URL.Path == "/starting" {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		_, _ = w.Write([]byte("v1.2.0\r\n"))
	}))
	defer server.Close()
	inHeader := func(header http.Header, _ []byte) (string, error) { return header.Get("Server"), nil }
	failing := func(http.Header, []byte) (string, error) { return "", errors.New("no JSON") }
	isReady := sm.Status{Revision: 2, Ready: true}
	for name, tc := range map[string]struct {
		path, stored, wanted string
		read                 func(http.Header, []byte) (string, error)
		want                 sm.Status
		err                  string
	}{
		"the body":       {stored: "v1.2.0", want: isReady},
		"a header":       {stored: "v1.2.0", wanted: "web/1.2.0", read: inHeader, want: isReady},
		"the old server": {stored: "v1.2", want: sm.Status{Reason: sm.ReasonWrongRevision}},
		"not ready":      {path: "/starting", stored: "v1.2.0", want: sm.Status{Reason: sm.ReasonNotReady}},
		"none to expect": {err: "WantVersion"},
		"unreadable":     {stored: "v1.2.0", read: failing, err: "no readable version"},
	} {
		checker, err := sm.NewHTTPVersionChecker(server.URL+tc.path, tc.read, sm.HTTPCheckerConfig{WantVersion: tc.wanted})
		require.NoError(t, err)
		got, err := checker.Check(t.Context(), sm.Live{Revision: 2, Version: tc.stored})
		if tc.err != "" {
			require.ErrorContains(t, err, tc.err, name)
			continue
		}
		require.NoError(t, err, name)
		got.Message = ""
		require.Equal(t, tc.want, got, name)
	}
}

func TestHTTPCheckerShowsNoSecretOfItsURL(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	address := "secret:secret@" + server.Listener.Addr().String() + "/readyz?token=secret"
	checker, err := sm.NewHTTPChecker("http://"+address, sm.HTTPCheckerConfig{})
	require.NoError(t, err)
	status, err := checker.Check(t.Context(), sm.Live{})
	require.NoError(t, err)
	server.Close()
	_, refused := checker.Check(t.Context(), sm.Live{})
	require.ErrorContains(t, refused, "/readyz")
	_, malformed := sm.NewHTTPChecker("http://"+address+"\n", sm.HTTPCheckerConfig{})
	require.NotContains(t, status.Message+refused.Error()+malformed.Error(), "secret")
}

// operandChecker is written as one for library-go is.
type operandChecker struct{ err error }

func (c operandChecker) IsReady(_ context.Context, revision int) (ready bool, reason string, message string, err error) {
	return revision == 2, "Unhealthy", "revision " + strconv.Itoa(revision), c.err
}

func TestFromReadinessChecker(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.checker = sm.FromReadinessChecker(operandChecker{})
		r.expect(sm.Config{}, sm.OutcomePromoted, 10*s)
		r.install(3)
		r.expect(sm.Config{}, sm.OutcomeFellBack, 300*s)
		require.Equal(t, []string{"Unhealthy", "revision 3"}, []string{r.live().Reason, r.live().Message})
	})
	_, err := sm.FromReadinessChecker(operandChecker{errDisk}).Check(t.Context(), sm.Live{Revision: 2})
	require.ErrorIs(t, err, errDisk)
}

func TestHopelessDoesNotWaitForAMemberThatHangs(t *testing.T) {
	for _, heedsContext := range []bool{true, false} {
		inBubble(t, func(t *testing.T, r *rig) {
			stop := make(chan struct{})
			defer close(stop)
			hung := sm.CheckerFunc(func(ctx context.Context, _ sm.Live) (sm.Status, error) {
				if heedsContext {
					<-ctx.Done()
				} else {
					<-stop
				}
				return sm.Status{}, ctx.Err()
			})
			r.checker = sm.All(hung, says(sm.Status{Revision: 2, Hopeless: true, Reason: "Broken"}, nil))
			result := r.expect(sm.Config{}, sm.OutcomeFellBack, 0)
			require.Equal(t, "Broken", result.Reason)
			require.False(t, result.Blind)

			r.install(3)
			r.checker = sm.All(hung, says(sm.Status{Revision: 3, Reason: "Starting"}, nil))
			result = r.expect(sm.Config{}, sm.OutcomeFellBack, 300*s)
			require.Equal(t, "Starting", result.Reason, "one member saw the revision all along")
		})
	}
}

func TestNoMessageHoldsAReply(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Revision", "hunter2")
		_, _ = w.Write([]byte("hunter2"))
		if r.URL.Path == "/large" {
			_, _ = w.Write([]byte(strings.Repeat(" ", 1<<20)))
		}
	}))
	defer server.Close()
	quoting := func(_ http.Header, body []byte) (string, error) {
		_, err := strconv.Atoi(string(body))
		return "", err
	}
	must := func(checker *sm.HTTPChecker, err error) sm.Checker {
		require.NoError(t, err)
		return checker
	}
	for want, checker := range map[string]sm.Checker{
		"is not a revision":       must(sm.NewHTTPChecker(server.URL, sm.HTTPCheckerConfig{})),
		`version other than "v2"`: must(sm.NewHTTPVersionChecker(server.URL, nil, sm.HTTPCheckerConfig{})),
		"no readable version":     must(sm.NewHTTPVersionChecker(server.URL, quoting, sm.HTTPCheckerConfig{})),
		"the limit is 1 MiB":      must(sm.NewHTTPVersionChecker(server.URL+"/large", nil, sm.HTTPCheckerConfig{})),
	} {
		status, err := sm.All(checker).Check(t.Context(), sm.Live{Revision: 2, Version: "v2"})
		require.NoError(t, err)
		require.Contains(t, status.Message, want)
		require.NotContains(t, status.Message, "hunter2")
	}
}
