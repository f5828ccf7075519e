//go:build unix

package rollout_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/contrib/internal/rollout"
	"github.com/podrig/podrig/contrib/internal/testenv"
)

const secret = "s3cr3t"

func (n *node) write(name, content string) string {
	path := filepath.Join(n.t.TempDir(), name)
	require.NoError(n.t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// secure puts the node behind TLS, for clients with the token or the certificate.
// It returns the file of its CA, and that of the client's certificate and key.
func (n *node) secure() (ca, client string) {
	client = testenv.ClientCertificate(n.t)
	clientPEM, err := os.ReadFile(client)
	require.NoError(n.t, err)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if len(r.TLS.VerifiedChains) == 0 && r.Header.Get("Authorization") != "Bearer "+secret {
			http.Error(w, "refused "+r.Header.Get("Authorization"), http.StatusUnauthorized)
			return
		}
		n.ServeHTTP(w, r)
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.TLS = &tls.Config{ClientAuth: tls.VerifyClientCertIfGiven, ClientCAs: x509.NewCertPool()}
	require.True(n.t, server.TLS.ClientCAs.AppendCertsFromPEM(clientPEM))
	server.StartTLS()
	n.t.Cleanup(server.Close)
	n.url = server.URL
	return n.write("ca.crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))), client
}

func TestCredentials(t *testing.T) {
	n := newNode(t)
	ca, client := n.secure()
	token := n.write("token", secret+"\r\n")
	kubeconfig := filepath.Join(filepath.Dir(ca), "kubeconfig")
	require.NoError(t, os.WriteFile(kubeconfig, fmt.Appendf(nil, `current-context: a
contexts: [{name: a, context: {cluster: a, user: a}}]
clusters: [{name: a, cluster: {server: %q, certificate-authority: ca.crt, tls-server-name: api.test}}]
users: [{name: a, user: {token: %s}}]
`, n.url+"/api", secret), 0o600))
	for i, flags := range [][]string{
		{"--certificate-authority", ca, "--token-file", token},
		{"--certificate-authority", ca, "--client-certificate", client},
		{"--insecure-skip-tls-verify", "--client-certificate", client, "--client-key", client},
		{"--kubeconfig", kubeconfig},
		{"--kubeconfig", kubeconfig, "--insecure-skip-tls-verify"},
	} {
		n.expect(rollout.ExitPromoted, "promoted", append(flags, n.image(fmt.Sprint("good-", i)))...)
	}
}

func TestAFailedPreflightNamesTheCauseAndInstallsNothing(t *testing.T) {
	n := newNode(t)
	ca, _ := n.secure()
	closed := httptest.NewServer(nil)
	closed.Close()
	trust, token := "--certificate-authority="+ca, "--token-file="+n.write("token", secret)
	for want, tc := range map[string]struct {
		status int
		flags  []string
	}{
		"read-only port is off":        {rollout.ExitError, []string{"--pods-url", closed.URL + "?token=" + secret}},
		"401 Unauthorized":             {rollout.ExitError, []string{trust, "--token-file", n.write("token", "wrong-"+secret)}},
		"Give --certificate-authority": {rollout.ExitError, []string{token}},
		`names, ["example.com"`:        {rollout.ExitError, []string{trust, token, "--tls-server-name=other.test"}},
		"token alone":                  {rollout.ExitUsage, []string{trust, "--token-file", n.write("token", "Bearer "+secret)}},
		"byte order mark":              {rollout.ExitUsage, []string{trust, "--token-file", n.write("token", "\ufeff"+secret)}},
		"CA or credentials":            {rollout.ExitUsage, []string{trust, "--client-certificate", n.write("cert", secret)}},
		"--kubeconfig: ":               {rollout.ExitUsage, []string{"--kubeconfig", n.write("kubeconfig", secret)}},
		"pods URL":                     {rollout.ExitUsage, []string{"--pods-url", "user:" + secret + "@node/pods"}},
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			status, out := n.run(t.Context(), append(tc.flags, n.image("good"), "--preflight-timeout=3s")...)
			require.Contains(t, out, want)
			require.NotContains(t, out, secret)
			require.Equal(t, tc.status, status)
			require.NoDirExists(t, filepath.Join(n.dir, "m"))
		})
	}
}

func TestPreflightWaitsForANodeThatIsStarting(t *testing.T) {
	n := newNode(t)
	var requests atomic.Int32
	starting := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1) <= 2 {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		n.ServeHTTP(w, r)
	}))
	defer starting.Close()
	n.expect(rollout.ExitPromoted, "cannot list the node's pods yet", n.image("good"), "--pods-url", starting.URL)
}

func TestARevisionThatBreaksTheViewStillFallsBack(t *testing.T) {
	n := newNode(t)
	n.expect(rollout.ExitPromoted, "promoted", n.image("good"))
	ctx, cancel := context.WithCancel(t.Context())
	n.onPoll <- func() { n.onPoll <- cancel }
	status, _ := n.run(ctx, n.image("slow"))
	require.Equal(t, rollout.ExitError, status)

	closed := httptest.NewServer(nil)
	closed.Close()
	blind := []string{"--pods-url", strings.Replace(closed.URL, "//", "//"+secret+":"+secret+"@", 1) + "?token=" + secret,
		"--preflight-timeout=10ms", "--fallback-timeout-duration=50ms"}
	n.expect(rollout.ExitError, "nothing was installed", append(blind, n.image("another"))...)
	n.expect(rollout.ExitFellBack, "revision 2 may be healthy", append(blind, n.image("slow"))...)
	require.Contains(t, n.live(), "CheckFailed")
	require.NotContains(t, n.live(), secret)
	n.expect(rollout.ExitFellBack, "cannot see the pod", append(blind, n.image("another"), "--no-preflight")...)
}

func TestABadFileOfCredentialsIsRefusedByItsCause(t *testing.T) {
	n := newNode(t)
	huge := n.write("huge", "")
	require.NoError(t, os.Truncate(huge, 6<<30))
	kubeconfig := func(context, cluster, user string) string {
		return "--kubeconfig=" + n.write("kubeconfig", fmt.Sprintf(`current-context: a
contexts: [{name: a, context: {%s}}]
clusters: [{name: a, cluster: {server: "https://127.0.0.1:1", %s}}]
users: [{name: a, user: {%s}}]
`, context, cluster, user))
	}
	const tooLarge, whole = "the limit is 1 MiB", "cluster: a, user: a"
	for flag, want := range map[string]string{
		kubeconfig("cluster: typo, user: a", "", ""):          `the cluster "typo", which it does not define`,
		kubeconfig("cluster: a, user: typo", "", ""):          `the user "typo", which it does not define`,
		"--kubeconfig=" + n.write("empty", ""):                "no current-context",
		kubeconfig(whole, "certificate-authority: "+huge, ""): tooLarge,
		kubeconfig(whole, "", "tokenFile: "+huge):             tooLarge,
		"--kubeconfig=" + huge:                                tooLarge,
		"--token-file=" + huge:                                tooLarge,
		"--certificate-authority=" + huge:                     tooLarge,
		"--client-certificate=" + huge:                        tooLarge,
	} {
		n.expect(rollout.ExitUsage, want, n.image("good"), "--pods-url=https://127.0.0.1:1/pods", flag)
	}
}
