//go:build unix

package cri

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	v1 "k8s.io/api/core/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/podrig/podrig/contrib/internal/poddir"
	"github.com/podrig/podrig/contrib/kube"
	"github.com/podrig/podrig/eviction/hoststats"
	"github.com/podrig/podrig/internal/atomicfile"
	"github.com/podrig/podrig/internal/conf"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/podrun"
)

// ownerLabel is on all that a [Node] makes. Its value is a hash of the state folder's path.
const ownerLabel = "podrig.owner"

// callTimeout bounds the calls that no caller's context does, beyond any grace period.
const callTimeout = 2 * time.Minute

// NodeConfig configures a [Node]. Its zero value works.
type NodeConfig struct {
	// Objects supplies the Secrets and ConfigMaps that variables name. With none, none exists.
	Objects kube.Objects
	// Volumes supplies all volumes but emptyDir and hostPath. With none, those are refused.
	Volumes Volumes
	// Credentials returns the logins for an image, to be tried in turn. With no login, the pull
	// is anonymous. With no function, a pod that has imagePullSecrets is refused.
	// An image that a login has pulled is only for the pods that can pull it too: see [Node.Pull].
	Credentials func(ctx context.Context, pod *v1.Pod, image string) ([]*runtimeapi.AuthConfig, error)

	// HostIPs are the node's addresses, for pods' variables. Default: that of the interface
	// with the default route, or else 127.0.0.1.
	HostIPs []string
	// ClusterDNS has the name servers for the dnsPolicy ClusterFirst. Default: the node's.
	ClusterDNS []string
	// ClusterDomain ends pods' full names and search domains. Default: cluster.local.
	ClusterDomain string
	// ResolvConf is the file with the node's DNS settings. Default: /etc/resolv.conf. Where that
	// names systemd-resolved's stub, a pod with its own network gets the servers behind it.
	ResolvConf string
	// MaxLogBytes is the size at which a log is rotated. Default: 10 MiB. Logs are
	// checked every 10 seconds, and four rotated files are kept.
	MaxLogBytes int

	// CgroupDriver has to be the runtime's. Default: ask the runtime.
	CgroupDriver CgroupDriver
	// NoWatch polls the runtime, and leaves its events to others. See [Runtime.Watch].
	NoWatch bool
	// CacheAsUsed counts active page cache as used memory, as the kubelet does.
	CacheAsUsed bool
	// DialOptions are as for [Dial]. They can add the spans of contrib/otel.
	DialOptions []grpc.DialOption
	// OnCall is told of each call of the runtime, as by [Instrument].
	OnCall func(operation string, took time.Duration, err error)
	Logger *slog.Logger // nil: silent

	cgroups cgroupTree // for tests
}

func (c *NodeConfig) complete() error {
	check := conf.For("cri: NodeConfig")
	check.Int("MaxLogBytes", &c.MaxLogBytes, 10<<20)
	if c.CgroupDriver != "" && c.CgroupDriver != DriverCgroupfs && c.CgroupDriver != DriverSystemd {
		check.Fail("CgroupDriver", fmt.Sprintf("is %q, not cgroupfs or systemd", c.CgroupDriver))
	}
	checkAddresses := func(field string, addresses []string) {
		for _, address := range addresses {
			if _, err := netip.ParseAddr(address); err != nil {
				check.Fail(field, fmt.Sprintf("has %q, which is no IP address", address))
			}
		}
	}
	checkAddresses("HostIPs", c.HostIPs)
	checkAddresses("ClusterDNS", c.ClusterDNS)

	c.HostIPs, c.ClusterDNS = slices.Clone(c.HostIPs), slices.Clone(c.ClusterDNS)
	c.ClusterDomain = cmp.Or(c.ClusterDomain, "cluster.local")
	return check.Err()
}

// Node runs v1.Pods on a container runtime. It is a [podrun.Runtime] with every optional ability,
// so a program passes it to podrun.New, and calls little else than [Node.Logs] and [Node.Close].
// It is safe for concurrent use.
type Node struct {
	cfg      NodeConfig
	log      *slog.Logger
	state    *poddir.State
	owner    string
	name     string // the runtime's
	conn     *grpc.ClientConn
	client   runtimeapi.RuntimeServiceClient
	images   runtimeapi.ImageServiceClient
	reader   *Runtime // shows only the owner's pods
	features features
	cgroups  cgroupTree
	host     *hoststats.Observer
	memory   int64 // the node's, in bytes
	disk     int64 // the size of the state folder's filesystem

	background     sync.WaitGroup // log rotation, each stop and each hook
	starting       sync.Map       // the IDs of the containers whose start is in progress
	stopBackground context.CancelFunc

	mu    sync.Mutex                         // guards the two maps
	stops map[string]*stop                   // those in progress, by container ID
	held  map[containerKey]*runtimeapi.Image // from a Pull until its start

	pulledMu      sync.Mutex // guards the fields below, and their files
	pulled        pulledImages
	pulledUnsaved bool // the last write of pulled failed
	intents       []*pullIntent
}

var _ interface {
	kube.Runtime
	podrun.Sandboxer[kube.Spec]
	podrun.Puller[kube.Spec]
	podrun.Validator[kube.Spec]
	podrun.Execer
	podrun.GRPCChecker
	podrun.Releaser
	podrun.PodRemover
	podrun.Reclaimer
	podrun.Durable
	pleg.Watcher
} = (*Node)(nil)

// Open creates and locks the state folder dir, and connects to the runtime at endpoint, which is
// unix:///PATH or a plain path. If the runtime is down, as during a boot, Open logs that and waits
// for as long as ctx lasts. The context bounds only the opening. The Node rotates logs in the
// background until it is closed.
//
// The folder's path tells this agent's pods from all others, so Open refuses a folder that was
// moved while it had pods.
// Open needs Linux, and the runtime has to see the same files and mounts as the agent.
func Open(ctx context.Context, endpoint, dir string, cfg NodeConfig) (*Node, error) {
	if err := cfg.complete(); err != nil {
		return nil, err
	}
	conn, socket, err := newClient(endpoint, cfg.DialOptions)
	if err != nil {
		return nil, err
	}
	state, err := poddir.Open(dir)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cri: %w", err), conn.Close())
	}
	background, stopBackground := context.WithCancel(context.Background())
	n := &Node{
		cfg: cfg, log: conf.Logger(cfg.Logger), conn: conn, state: state, owner: poddir.Fingerprint(state.Path()),
		cgroups:        cmp.Or[cgroupTree](cfg.cgroups, nodeCgroups{}),
		stopBackground: stopBackground,
		stops:          map[string]*stop{},
		held:           map[containerKey]*runtimeapi.Image{},
		pulled:         pulledImages{},
	}
	// The runtime knows this agent's pods by the folder's path.
	if err := state.Claim("as containers, started from "+state.Path(), true); err != nil {
		return nil, errors.Join(fmt.Errorf("cri: %w", err), n.Close())
	}
	if err = n.connect(ctx, socket); err == nil {
		err = n.readState(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, n.Close())
	}
	n.background.Go(func() { n.keepRotating(background) })
	return n, nil
}

// connect learns how the runtime is set up.
func (n *Node) connect(ctx context.Context, socket string) (err error) {
	calls := Instrument(n.conn, n.cfg.OnCall, n.log)
	n.client, n.images = runtimeapi.NewRuntimeServiceClient(calls), runtimeapi.NewImageServiceClient(calls)
	if n.reader, err = New(calls, Config{Labels: map[string]string{ownerLabel: n.owner}, NoWatch: n.cfg.NoWatch}); err != nil {
		return err
	}
	if n.name, err = n.awaitRuntime(ctx, socket); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if n.cfg.CgroupDriver == "" {
		if n.cfg.CgroupDriver, err = detectCgroupDriver(ctx, n.client); err != nil {
			return failure(ctx, "asking for the cgroup driver", err)
		}
	}
	if n.features, err = detectFeatures(ctx, n.client); err != nil {
		return failure(ctx, "asking for the runtime's features", err)
	}
	n.log.Info("connected to the runtime", "cgroupDriver", n.cfg.CgroupDriver)
	return n.observe(ctx)
}

// awaitRuntime returns the runtime's name once it answers. Nearly every error is waited out,
// because a containerd that is still loading its pods answers with no particular code.
func (n *Node) awaitRuntime(ctx context.Context, socket string) (string, error) {
	const tryTimeout, pause, warnPeriod = 10 * time.Second, 250 * time.Millisecond, time.Minute
	began, warnings := time.Now(), rate.Sometimes{Interval: warnPeriod}
	for {
		try, cancel := context.WithTimeout(ctx, tryTimeout)
		name, err := askName(try, n.client, socket)
		cancel()
		if err == nil || status.Code(err) == codes.Unimplemented || ctx.Err() != nil {
			return name, err
		}
		warnings.Do(func() { n.log.Warn("waiting for the runtime", "for", time.Since(began).Round(time.Second), "err", err) })
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return "", fmt.Errorf("%w: %w", err, ctx.Err())
		}
	}
}

// readState reads what earlier runs have left.
func (n *Node) readState(ctx context.Context) error {
	images := filepath.Dir(n.pulledPath())
	if err := os.MkdirAll(images, 0o700); err != nil {
		return fmt.Errorf("cri: %w", err)
	}
	atomicfile.RemoveLeftovers(images)
	pulled, err := readImageRecord[pulledImages](n, n.pulledPath())
	if err != nil {
		return err
	}
	maps.Copy(n.pulled, pulled)
	if err := n.closeEarlierIntents(ctx); err != nil {
		return err
	}
	cgroups, err := n.podsWithCgroups()
	if err != nil {
		n.log.Warn("cannot list the pods' cgroups", "err", err)
	}
	n.state.AddLeftovers(cgroups)
	return nil
}

// Close disconnects, and unlocks the state folder. The pods run on.
func (n *Node) Close() error {
	n.stopBackground()
	err := n.conn.Close()
	n.background.Wait()
	return errors.Join(err, n.state.Close())
}

// PodsOutliveAgent implements [podrun.Durable], and is true.
func (*Node) PodsOutliveAgent() bool { return true }

// Name returns what the runtime calls itself, such as containerd or cri-o.
func (n *Node) Name() string { return n.name }

// HostIPs returns [NodeConfig.HostIPs], or their default. That is looked up at each call, since
// an agent may start before the network does.
func (n *Node) HostIPs() []string {
	if len(n.cfg.HostIPs) > 0 {
		return slices.Clone(n.cfg.HostIPs)
	}
	if ip, err := utilnet.ChooseHostInterface(); err == nil {
		return []string{ip.String()}
	}
	return []string{"127.0.0.1"}
}

func podID(pod *v1.Pod) pleg.PodID { return pleg.PodID(pod.UID) }

func (n *Node) folder(pod *v1.Pod) poddir.Pod { return n.state.Pod(podID(pod)) }

func isGone(err error) bool { return status.Code(err) == codes.NotFound }

func unlessGone(ctx context.Context, doing string, err error) error {
	if err == nil || isGone(err) {
		return nil
	}
	return failure(ctx, doing, err)
}
