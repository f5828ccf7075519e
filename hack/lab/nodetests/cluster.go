//go:build linux

package main

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

const (
	// The node's name and address are those of hack/run-kubelet.
	nodeName    = "node"
	nodeAddress = "192.0.2.1"

	patience = 5 * time.Minute
)

// cluster is a control plane with one node. It has no Close, since all of it ends with the sandbox.
type cluster struct {
	agent   string
	dir     string
	host    string // the API server's URL
	token   string // the cases log in with it
	client  kubernetes.Interface
	process *exec.Cmd // the agent's
}

func (c *cluster) file(name string) string { return filepath.Join(c.dir, name) }

func startCluster(ctx context.Context, agent string) (*cluster, error) {
	c := &cluster{agent: agent, dir: os.Getenv("PODRIG_SANDBOX"), token: rand.Text()}
	if c.dir == "" {
		return nil, errors.New("-inside runs only under hack/with-containerd")
	}
	if _, err := output(exec.CommandContext(ctx, "busybox", "ip", "address", "add", nodeAddress+"/32", "dev", "lo")); err != nil {
		return nil, err
	}
	// With that, etcd's files are in memory and go with the sandbox.
	if err := errors.Join(os.Setenv("TMPDIR", c.dir), os.Mkdir(c.file("manifests"), 0o700)); err != nil {
		return nil, err
	}
	if err := startRegistry(ctx, c.dir, c.file("registries.yaml")); err != nil {
		return nil, fmt.Errorf("making the images: %w", err)
	}
	if err := c.startControlPlane(); err != nil {
		return nil, err
	}
	go wait.UntilWithContext(ctx, c.finalizeNamespaces, 2*time.Second)
	return c, c.startAgent(ctx)
}

func (c *cluster) startControlPlane() error {
	tokens := []byte(c.token + ",cases,cases,system:masters\n")
	if err := errors.Join(c.writeClientCertificate(), os.WriteFile(c.file("tokens.csv"), tokens, 0o600)); err != nil {
		return err
	}
	plane := envtest.ControlPlane{
		Etcd:      &envtest.Etcd{Path: "etcd", StartTimeout: patience},
		APIServer: &envtest.APIServer{Path: "kube-apiserver", StartTimeout: patience},
	}
	plane.APIServer.Configure().
		Set("advertise-address", nodeAddress).Set("endpoint-reconciler-type", "none").
		Set("kubelet-client-certificate", c.file("client.crt")).Set("kubelet-client-key", c.file("client.key")).
		Set("kubelet-preferred-address-types", "InternalIP").Set("token-auth-file", c.file("tokens.csv")).
		Set("feature-gates", "ContainerRestartRules=true") // on by default from 1.35
	if err := plane.Start(); err != nil {
		return err
	}
	admin, err := plane.AddUser(envtest.User{Name: "admin", Groups: []string{"system:masters"}}, &rest.Config{QPS: -1})
	if err != nil {
		return err
	}
	c.host = strings.TrimSuffix(admin.Config().Host, "/")
	if c.client, err = kubernetes.NewForConfig(admin.Config()); err != nil {
		return err
	}
	kubeconfig, err := admin.KubeConfig()
	if err != nil {
		return err
	}
	return os.WriteFile(c.file("kubeconfig"), kubeconfig, 0o600)
}

// writeClientCertificate makes the one with which the API server asks for logs. It is its own CA.
func (c *cluster) writeClientCertificate() error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	certificate, err := cert.NewSelfSignedCACert(cert.Config{CommonName: "kube-apiserver"}, key)
	if err != nil {
		return err
	}
	certificateText, certificateErr := cert.EncodeCertificates(certificate)
	keyText, keyErr := keyutil.MarshalPrivateKeyToPEM(key)
	return errors.Join(certificateErr, keyErr, cert.WriteCert(c.file("client.crt"), certificateText), keyutil.WriteKey(c.file("client.key"), keyText))
}

// finalizeNamespaces stands in for the controller that empties a deleted namespace, and deletes only
// its pods. What fails is tried in the next round.
func (c *cluster) finalizeNamespaces(ctx context.Context) {
	core := c.client.CoreV1()
	deleted, err := core.Namespaces().List(ctx, metav1.ListOptions{FieldSelector: "status.phase=Terminating"})
	if err != nil {
		return
	}
	for _, namespace := range deleted.Items {
		pods, err := core.Pods(namespace.Name).List(ctx, metav1.ListOptions{})
		switch {
		case err != nil:
		case len(pods.Items) > 0:
			_ = core.Pods(namespace.Name).DeleteCollection(ctx, *metav1.NewDeleteOptions(1), metav1.ListOptions{})
		default:
			namespace.Spec.Finalizers = nil
			_, _ = core.Namespaces().Finalize(ctx, &namespace, metav1.UpdateOptions{})
		}
	}
}

// startAgent returns once the agent listens and its node is ready.
func (c *cluster) startAgent(ctx context.Context) error {
	log, err := os.OpenFile(filepath.Join(*out, c.agent, "agent.log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	c.process = exec.CommandContext(ctx, "../run-kubelet", c.file("manifests"), "client-ca="+c.file("client.crt"), "kubeconfig="+c.file("kubeconfig"))
	if c.agent == podrig {
		c.process = exec.CommandContext(ctx, filepath.Join(*bin, "virtualkubelet"), "-kubeconfig", c.file("kubeconfig"), "-node", nodeName,
			"-address", nodeAddress, "-client-ca", c.file("client.crt"), "-state", c.file("state"), "-runtime", os.Getenv("CONTAINER_RUNTIME_ENDPOINT"))
	}
	c.process.Stdout, c.process.Stderr = log, log
	if err := c.process.Start(); err != nil {
		return err
	}
	if err := wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, patience, true, c.agentIsReady); err != nil {
		return fmt.Errorf("the agent does not get ready, see %s: %w", log.Name(), err)
	}
	// The cases look for a node with no taint, and no controller would lift one.
	_, err = c.client.CoreV1().Nodes().Patch(ctx, nodeName, types.MergePatchType, []byte(`{"spec": {"taints": null}}`), metav1.PatchOptions{})
	return err
}

func (c *cluster) agentIsReady(ctx context.Context) (bool, error) {
	conn, dialErr := new(net.Dialer).DialContext(ctx, "tcp", nodeAddress+":10250")
	if dialErr == nil {
		_ = conn.Close()
	}
	node, getErr := c.client.CoreV1().Nodes().Get(ctx, nodeName, metav1.GetOptions{})
	ready := func(c v1.NodeCondition) bool { return c.Type == v1.NodeReady && c.Status == v1.ConditionTrue }
	return dialErr == nil && getErr == nil && slices.ContainsFunc(node.Status.Conditions, ready), nil
}

// stopAgent sends SIGTERM, as Kubernetes' own runner does.
func (c *cluster) stopAgent() error {
	return errors.Join(c.process.Process.Signal(syscall.SIGTERM), c.process.Wait())
}

func (c *cluster) run(ctx context.Context, g group, env ...string) error {
	return runGroup(ctx, c.agent, g, append(env, "KUBE_TEST_REPO_LIST="+c.file("registries.yaml")), []string{
		"-host", c.host, "-token", c.token, "-kubeconfig", c.file("kubeconfig"), "-node-name", nodeName,
		"-e2e-verify-service-account=false",
	})
}
