//go:build unix

package cri

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/podrig/podrig/internal/bounded"
)

const (
	hostsFile = "/etc/hosts"
	// Lists of blocked hosts reach a few MiB.
	maxHostsFile, maxResolvConf = 32 << 20, 1 << 20

	maxHostname    = 63
	maxNameservers = 3 // resolvers read no more
	maxSearches    = 32
)

// hostname returns a pod's own name, and its full name if it has a subdomain.
func (n *Node) hostname(pod *v1.Pod) (short, full string) {
	if override := pod.Spec.HostnameOverride; override != nil {
		return *override, ""
	}
	short = cmp.Or(pod.Spec.Hostname, pod.Name)
	if len(short) > maxHostname {
		short = strings.TrimRight(short[:maxHostname], "-.")
	}
	if pod.Spec.Subdomain == "" {
		return short, ""
	}
	return short, strings.Join([]string{short, pod.Spec.Subdomain, pod.Namespace, "svc", n.cfg.ClusterDomain}, ".")
}

// kernelHostname is empty for a pod that shares the node's.
func (n *Node) kernelHostname(pod *v1.Pod) string {
	short, full := n.hostname(pod)
	switch {
	case pod.Spec.HostNetwork:
		return ""
	case valueOf(pod.Spec.SetHostnameAsFQDN):
		return cmp.Or(full, short)
	}
	return short
}

func portMappings(pod *v1.Pod) (mappings []*runtimeapi.PortMapping) {
	if pod.Spec.HostNetwork {
		return nil
	}
	for _, c := range allContainers(pod) {
		for _, port := range c.Ports {
			if port.HostPort != 0 {
				mappings = append(mappings, &runtimeapi.PortMapping{
					Protocol: runtimeapi.Protocol(runtimeapi.Protocol_value[string(port.Protocol)]),
					HostIp:   port.HostIP, HostPort: port.HostPort, ContainerPort: port.ContainerPort,
				})
			}
		}
	}
	return mappings
}

// writeHosts writes a pod's /etc/hosts, and returns its path. Every pod gets one, because
// CRI-O would otherwise mount the node's own, writable.
func (n *Node) writeHosts(pod *v1.Pod, ips []string) (string, error) {
	// Kubernetes documents these headers, and programs look for them.
	text := []byte("# Kubernetes-managed hosts file.\n127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n" +
		"fe00::0\tip6-localnet\nfe00::0\tip6-mcastprefix\nfe00::1\tip6-allnodes\nfe00::2\tip6-allrouters\n")
	if pod.Spec.HostNetwork {
		nodes, err := bounded.ReadFile(hostsFile, maxHostsFile)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
		text = append([]byte("# Kubernetes-managed hosts file (host network).\n"), nodes...)
	} else {
		short, full := n.hostname(pod)
		for _, ip := range ips {
			text = fmt.Appendf(text, "%s\t%s\n", ip, strings.TrimSpace(full+"\t"+short))
		}
	}
	if len(pod.Spec.HostAliases) > 0 {
		text = append(text, "\n# Entries added by HostAliases.\n"...)
	}
	for _, alias := range pod.Spec.HostAliases {
		text = fmt.Appendf(text, "%s\t%s\n", alias.IP, strings.Join(alias.Hostnames, "\t"))
	}
	path := n.folder(pod).Path("files", "hosts")
	return path, writeMounted(path, text, 0o644)
}

// writeMounted writes a file that running containers may have mounted. So it writes in place,
// and never leaves the file empty in between.
func writeMounted(path string, text []byte, mode fs.FileMode) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY, mode)
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	return errors.Join(err, file.Truncate(int64(len(text))), file.Chmod(mode), file.Close())
}

// dns applies a pod's dnsPolicy and dnsConfig.
func (n *Node) dns(pod *v1.Pod) (*runtimeapi.DNSConfig, error) {
	dns, policy := &runtimeapi.DNSConfig{}, pod.Spec.DNSPolicy
	if policy != v1.DNSNone {
		text, err := n.resolvConf(pod)
		if err != nil {
			return nil, err
		}
		dns = parseResolvConf(string(text))
	}
	inCluster := policy == v1.DNSClusterFirstWithHostNet || policy == v1.DNSClusterFirst && !pod.Spec.HostNetwork
	if domain := n.cfg.ClusterDomain; inCluster && len(n.cfg.ClusterDNS) > 0 {
		dns.Servers = n.cfg.ClusterDNS
		dns.Searches = append([]string{pod.Namespace + ".svc." + domain, "svc." + domain, domain}, dns.Searches...)
		dns.Options = []string{"ndots:5"}
	}
	own := cmp.Or(pod.Spec.DNSConfig, &v1.PodDNSConfig{})
	dns.Servers = firstDistinct(maxNameservers, dns.Servers, own.Nameservers)
	dns.Searches = firstDistinct(maxSearches, dns.Searches, own.Searches)
	for _, option := range own.Options {
		dns.Options = slices.DeleteFunc(dns.Options, func(o string) bool { return strings.HasPrefix(o+":", option.Name+":") })
		if option.Value != nil {
			option.Name += ":" + *option.Value
		}
		dns.Options = append(dns.Options, option.Name)
	}
	return dns, nil
}

// resolvConf returns the node's settings. systemd-resolved's stub listens on the node's loopback,
// which a pod with its own network cannot reach, so that pod gets the servers behind it.
func (n *Node) resolvConf(pod *v1.Pod) ([]byte, error) {
	if n.cfg.ResolvConf != "" {
		return bounded.ReadFile(n.cfg.ResolvConf, maxResolvConf)
	}
	text, err := bounded.ReadFile("/etc/resolv.conf", maxResolvConf)
	if !pod.Spec.HostNetwork && slices.Contains(parseResolvConf(string(text)).GetServers(), "127.0.0.53") {
		text, err = bounded.ReadFile("/run/systemd/resolve/resolv.conf", maxResolvConf)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return text, err
}

func parseResolvConf(text string) *runtimeapi.DNSConfig {
	dns := &runtimeapi.DNSConfig{}
	for line := range strings.Lines(strings.TrimPrefix(text, "\uFEFF")) {
		if comment := strings.IndexAny(line, "#;"); comment >= 0 {
			line = line[:comment]
		}
		fields := strings.Fields(line)
		if len(fields) < 2 {
			continue
		}
		switch fields[0] {
		case "nameserver":
			dns.Servers = append(dns.Servers, fields[1])
		case "search", "domain": // the last one counts
			dns.Searches = slices.DeleteFunc(fields[1:], func(domain string) bool { return domain == "." })
		case "options":
			dns.Options = append(dns.Options, fields[1:]...)
		}
	}
	return dns
}

func firstDistinct(limit int, lists ...[]string) (distinct []string) {
	for _, item := range slices.Concat(lists...) {
		if len(distinct) < limit && !slices.Contains(distinct, item) {
			distinct = append(distinct, item)
		}
	}
	return distinct
}
