package capacity

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/podrig/podrig/eviction"
)

// port is a host port on any address.
type port struct {
	protocol string
	number   int32
}

func portOf(p eviction.HostPort) port {
	return port{strings.ToUpper(cmp.Or(p.Protocol, "TCP")), p.Port}
}

func (p port) String() string { return fmt.Sprintf("host port %d/%s", p.number, p.protocol) }

// binds reports whether one of pod's ports is in the way of p.
func binds(pod *eviction.Pod, p eviction.HostPort) bool {
	everyAddress := func(ip netip.Addr) bool { return !ip.IsValid() || ip.Unmap().IsUnspecified() }
	return slices.ContainsFunc(pod.HostPorts, func(own eviction.HostPort) bool {
		return portOf(own) == portOf(p) && (everyAddress(own.IP) || everyAddress(p.IP) || own.IP.Unmap() == p.IP.Unmap())
	})
}

// portConflict returns the first of pod's ports that another pod has, and that pod. The
// holder is nil if there is none. A port that the pod's ID holds already is not questioned.
func (s *state) portConflict(pod *eviction.Pod) (_ port, holder *eviction.Pod) {
	own := s.pods[pod.ID]
	for _, p := range pod.HostPorts {
		if own != nil && slices.Contains(own.pod.HostPorts, p) {
			continue
		}
		if s.preemptor != nil && s.preemptor.ID != pod.ID && binds(s.preemptor, p) {
			return portOf(p), s.preemptor
		}
		for _, held := range s.ports[portOf(p)] {
			if held != own && binds(&held.pod, p) {
				return portOf(p), &held.pod
			}
		}
	}
	return port{}, nil
}

func (s *state) takePorts(held *reservation) {
	for _, p := range held.pod.HostPorts {
		s.ports[portOf(p)] = append(s.ports[portOf(p)], held)
	}
}

func (s *state) freePorts(held *reservation) {
	for _, p := range held.pod.HostPorts {
		holders := slices.DeleteFunc(s.ports[portOf(p)], func(other *reservation) bool { return other == held })
		if len(holders) == 0 {
			delete(s.ports, portOf(p))
		} else {
			s.ports[portOf(p)] = holders
		}
	}
}
