//go:build unix

package rollout

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/podrig/podrig/internal/bounded"
	"github.com/podrig/podrig/startupmonitor"
)

const (
	plainPodsURL  = "http://127.0.0.1:10255/pods"
	securePodsURL = "https://127.0.0.1:10250/pods"

	// maxCredentialSize limits a kubeconfig, a token, a key and a file of certificates.
	maxCredentialSize = 1 << 20
)

// access is how to reach the node's list of pods. Each secret comes from a file, so
// none shows in the list of processes.
type access struct {
	kubeconfig, caFile, serverName string
	tokenFile, certFile, keyFile   string
	insecure                       bool
}

func (a *access) addFlags(fs *flag.FlagSet) {
	fs.StringVar(&a.kubeconfig, "kubeconfig", "", "a kubeconfig `file`, whose current context gives the CA and the credentials; its server is not used")
	fs.StringVar(&a.caFile, "certificate-authority", "", "a `file` with the CA of the kubelet's certificate, such as /var/lib/kubelet/pki/kubelet.crt")
	fs.StringVar(&a.serverName, "tls-server-name", "", "the `name` in the kubelet's certificate (default: the host in --pods-url)")
	fs.BoolVar(&a.insecure, "insecure-skip-tls-verify", false, "do not verify the kubelet's certificate")
	fs.StringVar(&a.tokenFile, "token-file", "", "a `file` with a bearer token for the kubelet")
	fs.StringVar(&a.certFile, "client-certificate", "", "a `file` with a client certificate for the kubelet")
	fs.StringVar(&a.keyFile, "client-key", "", "the `file` with that certificate's key (default: the same file)")
}

func (a access) given() bool { return a != access{} }

// transport returns nil, the checker's default, if no flag was given.
func (a access) transport() (http.RoundTripper, error) {
	if !a.given() {
		return nil, nil
	}
	cfg, err := a.readKubeconfig()
	if err != nil {
		return nil, fmt.Errorf("--kubeconfig: %w", err)
	}
	cfg.Host = securePodsURL                                              // only its scheme is read
	cfg.ServerName = a.serverName                                         // a kubeconfig's is the API server's
	cfg.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil } // and so is its proxy
	if a.caFile != "" || a.insecure {
		cfg.CAData = nil
		cfg.CAFile = a.caFile
		cfg.Insecure = a.insecure
	}
	if a.certFile != "" {
		cfg.CertData = nil
		cfg.KeyData = nil
		cfg.CertFile = a.certFile
		cfg.KeyFile = cmp.Or(a.keyFile, a.certFile)
	}
	if a.tokenFile != "" {
		if err := checkTokenFile(a.tokenFile); err != nil {
			return nil, fmt.Errorf("--token-file: %w", err)
		}
		cfg.BearerToken = ""
		cfg.BearerTokenFile = a.tokenFile // client-go reads it again as it is rotated
	}
	// Read now, a bad certificate is reported at once, and not by each handshake.
	if err := errors.Join(load(&cfg.CAData, cfg.CAFile), load(&cfg.CertData, cfg.CertFile), load(&cfg.KeyData, cfg.KeyFile)); err != nil {
		return nil, fmt.Errorf("the kubelet's CA or credentials: %w", err)
	}
	transport, err := rest.TransportFor(cfg)
	if err != nil {
		return nil, fmt.Errorf("the kubelet's CA or credentials: %w", err)
	}
	return transport, nil
}

func (a access) readKubeconfig() (*rest.Config, error) {
	if a.kubeconfig == "" {
		return new(rest.Config), nil
	}
	data, err := bounded.ReadFile(a.kubeconfig, maxCredentialSize)
	if err != nil {
		return nil, err
	}
	file, err := clientcmd.Load(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %s", a.kubeconfig, bounded.Text(err.Error(), 1024))
	}
	dir, err := filepath.Abs(filepath.Dir(a.kubeconfig))
	if err != nil {
		return nil, err
	}
	if err := clientcmd.ResolvePaths(clientcmd.GetConfigFileReferences(file), dir); err != nil {
		return nil, err
	}
	if err := checkCurrentContext(file); err != nil {
		return nil, fmt.Errorf("%s: %w", a.kubeconfig, err)
	}
	// A loader that is deferred would fall back to the credentials of the pod that it runs in.
	return clientcmd.NewDefaultClientConfig(*file, &clientcmd.ConfigOverrides{}).ClientConfig()
}

// checkCurrentContext names what client-go would report as no configuration at all,
// or would pass over.
func checkCurrentContext(file *clientcmdapi.Config) error {
	current := file.Contexts[file.CurrentContext]
	switch {
	case file.CurrentContext == "":
		return errors.New("it has no current-context")
	case current == nil:
		return fmt.Errorf("its current-context is %.100q, which it does not define", file.CurrentContext)
	case file.Clusters[current.Cluster] == nil:
		return fmt.Errorf("its current context names the cluster %.100q, which it does not define", current.Cluster)
	case file.Clusters[current.Cluster].Server == "":
		return fmt.Errorf("its cluster %.100q has no server", current.Cluster)
	}
	user := file.AuthInfos[current.AuthInfo]
	switch {
	case user == nil && current.AuthInfo != "":
		return fmt.Errorf("its current context names the user %.100q, which it does not define", current.AuthInfo)
	case user != nil && user.TokenFile != "":
		return checkTokenFile(user.TokenFile)
	}
	return nil
}

// load reads a file of certificates or a key into data, unless that is set.
func load(data *[]byte, path string) (err error) {
	if len(*data) == 0 && path != "" {
		*data, err = bounded.ReadFile(path, maxCredentialSize)
	}
	return err
}

// checkTokenFile names what the kubelet would only answer with 401.
func checkTokenFile(path string) error {
	data, err := bounded.ReadFile(path, maxCredentialSize)
	if err != nil {
		return err
	}
	token := bytes.TrimSpace(data)
	if len(token) == 0 || bytes.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return fmt.Errorf("%s has to hold the token alone: one word in ASCII, with no byte order mark", path)
	}
	return nil
}

// preflight lists the pods until that works or --preflight-timeout has passed.
// Without it, a wrong URL or credential would undo a healthy revision.
func (c *command) preflight(ctx context.Context, pods startupmonitor.Checker) error {
	ctx, cancel := context.WithTimeout(ctx, c.preflightTimeout)
	defer cancel()
	var last error
	for {
		_, err := pods.Check(ctx, startupmonitor.Live{})
		if err == nil {
			return nil
		}
		if last == nil && ctx.Err() == nil {
			c.say("cannot list the node's pods yet; trying for up to %v", c.preflightTimeout)
		}
		if last == nil || ctx.Err() == nil { // a try that the timeout cut short says less than the one before
			last = err
		}
		select {
		case <-ctx.Done():
			return last
		case <-time.After(250 * time.Millisecond):
		}
	}
}

// advice says which flag is likely to mend a failure to list the pods.
func (c *command) advice(err error) string {
	if wrongName, ok := errors.AsType[x509.HostnameError](err); ok {
		return fmt.Sprintf("Give --tls-server-name one of the certificate's names, %q", wrongName.Certificate.DNSNames)
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return "Give --certificate-authority the kubelet's CA; by default it signs its own certificate, /var/lib/kubelet/pki/kubelet.crt"
	}
	if errors.Is(err, syscall.ECONNREFUSED) && strings.HasPrefix(c.podsURL, "http:") {
		return "A kubelet's read-only port is off by default; for its port 10250, give --kubeconfig, --token-file or --client-certificate"
	}
	return "Check --pods-url and the credentials"
}
