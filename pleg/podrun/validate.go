package podrun

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/podrig/podrig/eviction/admission"
	"github.com/podrig/podrig/internal/bounded"
	"github.com/podrig/podrig/pleg/podplan"
	"github.com/podrig/podrig/pleg/restart"
)

const (
	maxContainers = 1000
	maxNameBytes  = 1024
)

// Validate returns the error that Update would: one that names every field at fault, and
// all that the runtime could not enforce.
func (r *Runner[C]) Validate(pod Pod[C]) error {
	if _, err := newSpec(pod, nil); err != nil {
		return refusal(&pod, err)
	}
	return r.validate(&pod)
}

func refusal[C any](pod *Pod[C], err error) error {
	return fmt.Errorf("podrun: pod %q: %w", bounded.Text(pod.title(), 256), err)
}

// faults collects what is wrong with a pod. No message quotes a value, which may be secret.
type faults []string

func (f *faults) unless(ok bool, field, problem string) {
	if !ok {
		*f = append(*f, field+" "+problem)
	}
}

func (f *faults) name(field, name string) {
	f.unless(len(name) <= maxNameBytes && utf8.ValidString(name), field, fmt.Sprintf("must be at most %d bytes of UTF-8", maxNameBytes))
}

func (f *faults) policy(field string, p restart.Policy) {
	f.unless(p.Valid(), field, "must be Always, OnFailure or Never")
}

// duration refuses a bare number of seconds too, which JSON reads as nanoseconds.
func (f *faults) duration(field string, d time.Duration) {
	f.unless(d == 0 || d >= time.Millisecond, field, "must be zero or at least 1ms; in JSON it is in nanoseconds")
}

func (r *Runner[C]) validate(pod *Pod[C]) error {
	if len(pod.Containers) > maxContainers {
		return refusal(pod, fmt.Errorf("it has over %d containers", maxContainers))
	}
	var f faults
	f.unless(pod.ID != "", "ID", "is required")
	f.name("ID", string(pod.ID))
	f.name("Name", pod.Name)
	f.name("Namespace", pod.Namespace)
	f.policy("Policy", pod.Policy)
	f.duration("Grace", pod.Grace)
	f.duration("ActiveDeadline", pod.ActiveDeadline)
	f.unless(slices.ContainsFunc(pod.Containers, func(c Container[C]) bool { return c.Role == podplan.RoleApp }), "Containers", "must have an app")
	names := map[string]bool{}
	for i, c := range pod.Containers {
		field := fmt.Sprintf("Containers[%d]", i)
		f.unless(c.Name != "" && !names[c.Name], field+".Name", "must be set, and differ from the others")
		names[c.Name] = true
		r.validateContainer(&f, field, c)
	}
	limits := pod.Admission.StorageLimits
	_, metered := r.cfg.Node.(admission.StorageMeter)
	f.unless(metered || limits.Total == 0 && len(limits.Containers)+len(limits.Volumes) == 0, "Admission.StorageLimits", "cannot be enforced on this node")
	if r.can.validator != nil {
		if err := r.can.validator.Validate(*pod); err != nil {
			f = append(f, err.Error())
		}
	}
	if len(f) > 0 {
		return refusal(pod, errors.New(bounded.Text(strings.Join(f, "; "), 16<<10)))
	}
	return nil
}

func (r *Runner[C]) validateContainer(f *faults, field string, c Container[C]) {
	f.name(field+".Name", c.Name)
	f.name(field+".Version", c.Version)
	f.policy(field+".Policy", c.Policy)
	f.unless(c.Role == podplan.RoleApp || c.Role == podplan.RoleInit || c.Role == podplan.RoleSidecar, field+".Role", "must be empty, init or sidecar")
	probes := []*Probe{c.Startup, c.Liveness, c.Readiness}
	for i, name := range []string{"Startup", "Liveness", "Readiness"} {
		p, field := probes[i], field+"."+name
		if p == nil {
			continue
		}
		f.unless(c.Role != podplan.RoleInit, field, "is not for an init container")
		f.unless(r.validateHandler(f, field, p.Handler) == 1 && p.Sleep == 0, field, "must have one of Exec, HTTP, TCP and GRPC")
		f.duration(field+".InitialDelay", p.InitialDelay)
		f.duration(field+".Period", p.Period)
		f.duration(field+".Timeout", p.Timeout)
		f.duration(field+".Grace", p.Grace)
		f.unless(p.FailureThreshold >= 0 && p.SuccessThreshold >= 0, field, "has a negative threshold")
		f.unless(p.SuccessThreshold <= 1 || name == "Readiness", field+".SuccessThreshold", "must be 1")
	}
	hooks := []*Handler{c.PostStart, c.PreStop}
	for i, name := range []string{"PostStart", "PreStop"} {
		if h, field := hooks[i], field+"."+name; h != nil {
			f.unless(c.Role != podplan.RoleInit, field, "is not for an init container")
			f.unless(r.validateHandler(f, field, *h) <= 1, field, "must have one of Exec, HTTP, TCP, GRPC and Sleep")
		}
	}
}

// validateHandler returns how many things h would do.
func (r *Runner[C]) validateHandler(f *faults, field string, h Handler) (set int) {
	isAddress := func(address string) bool {
		_, port, err := net.SplitHostPort(address)
		return address == "" || err == nil && port != ""
	}
	u, err := url.Parse(h.HTTP)
	f.unless(h.HTTP == "" || err == nil && (u.Scheme == "http" || u.Scheme == "https"), field+".HTTP", "must be an http or https URL")
	f.unless(isAddress(h.TCP), field+".TCP", "must be host:port or :port")
	f.unless(isAddress(h.GRPC), field+".GRPC", "must be host:port or :port")
	f.unless(len(h.Exec) == 0 || r.can.execer != nil, field+".Exec", "needs a runtime that is an Execer")
	f.unless(h.GRPC == "" || r.can.grpc != nil, field+".GRPC", "needs a runtime that is a GRPCChecker")
	f.duration(field+".Sleep", h.Sleep)
	for _, isSet := range []bool{len(h.Exec) > 0, h.HTTP != "", h.TCP != "", h.GRPC != "", h.Sleep != 0} {
		if isSet {
			set++
		}
	}
	return set
}
