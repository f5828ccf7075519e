package probes

import (
	"cmp"
	"math"
	"slices"

	"golang.org/x/net/http/httpguts"
	v1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/podrig/podrig/pleg/probe"
)

// maxGraceSeconds keeps a grace period within a time.Duration.
const maxGraceSeconds = math.MaxInt32

// Validate returns what is wrong with the probes and hooks of the container at that path.
func Validate(at *field.Path, c v1.Container) field.ErrorList {
	hooks := cmp.Or(c.Lifecycle, &v1.Lifecycle{})
	return slices.Concat(
		validate(at, c, probe.Startup),
		validate(at, c, probe.Liveness),
		validate(at, c, probe.Readiness),
		validateHook(at.Child("lifecycle", "postStart"), c, hooks.PostStart),
		validateHook(at.Child("lifecycle", "preStop"), c, hooks.PreStop),
	)
}

func validateHook(at *field.Path, c v1.Container, h *v1.LifecycleHandler) field.ErrorList {
	switch {
	case h == nil:
		return nil
	case h.TCPSocket != nil:
		return field.ErrorList{field.Forbidden(at.Child("tcpSocket"), "such a hook always fails")}
	case h.Sleep == nil && h.Exec == nil && h.HTTPGet == nil:
		return field.ErrorList{field.Required(at, "one of exec, httpGet and sleep")}
	case h.Sleep == nil:
		return validateHandler(at, c, v1.ProbeHandler{Exec: h.Exec, HTTPGet: h.HTTPGet})
	case h.Exec != nil || h.HTTPGet != nil:
		return field.ErrorList{field.Forbidden(at.Child("sleep"), "the hook has an action already")}
	}
	return apivalidation.ValidateNonnegativeField(h.Sleep.Seconds, at.Child("sleep", "seconds"))
}

func validate(container *field.Path, c v1.Container, kind probe.Kind) field.ErrorList {
	p := probeOf(c, kind)
	if p == nil {
		return nil
	}
	at := container.Child(string(kind) + "Probe")
	errs := slices.Concat(
		validateHandler(at, c, p.ProbeHandler),
		notNegative(at.Child("initialDelaySeconds"), p.InitialDelaySeconds),
		notNegative(at.Child("periodSeconds"), p.PeriodSeconds),
		notNegative(at.Child("timeoutSeconds"), p.TimeoutSeconds),
		notNegative(at.Child("successThreshold"), p.SuccessThreshold),
		notNegative(at.Child("failureThreshold"), p.FailureThreshold),
	)
	if kind != probe.Readiness && p.SuccessThreshold > 1 {
		errs = append(errs, field.Invalid(at.Child("successThreshold"), p.SuccessThreshold, "must be 1"))
	}
	if grace := p.TerminationGracePeriodSeconds; grace != nil {
		at := at.Child("terminationGracePeriodSeconds")
		if kind == probe.Readiness {
			errs = append(errs, field.Forbidden(at, "a readiness probe stops nothing"))
		} else if *grace <= 0 {
			errs = append(errs, field.Invalid(at, *grace, "must be positive"))
		}
	}
	return errs
}

func notNegative(at *field.Path, value int32) field.ErrorList {
	return apivalidation.ValidateNonnegativeField(int64(value), at)
}

func validateHandler(at *field.Path, c v1.Container, h v1.ProbeHandler) field.ErrorList {
	var errs field.ErrorList
	var given []string
	if h.Exec != nil {
		given = append(given, "exec")
		if len(h.Exec.Command) == 0 {
			errs = append(errs, field.Required(at.Child("exec", "command"), ""))
		}
	}
	if h.HTTPGet != nil {
		given = append(given, "httpGet")
		errs = append(errs, validateHTTPGet(at.Child("httpGet"), c, h.HTTPGet)...)
	}
	if h.TCPSocket != nil {
		given = append(given, "tcpSocket")
		errs = append(errs, validatePort(at.Child("tcpSocket", "port"), c, h.TCPSocket.Port)...)
	}
	if h.GRPC != nil {
		given = append(given, "grpc")
		errs = append(errs, validatePort(at.Child("grpc", "port"), c, intstr.FromInt32(h.GRPC.Port))...)
	}
	if len(given) == 0 {
		errs = append(errs, field.Required(at, "one of exec, httpGet, tcpSocket and grpc"))
	}
	if len(given) > 1 {
		errs = append(errs, field.Forbidden(at.Child(given[1]), "it has "+given[0]+" already"))
	}
	return errs
}

func validateHTTPGet(at *field.Path, c v1.Container, action *v1.HTTPGetAction) field.ErrorList {
	errs := validatePort(at.Child("port"), c, action.Port)
	schemes := []v1.URIScheme{v1.URISchemeHTTP, v1.URISchemeHTTPS}
	if action.Scheme != "" && !slices.Contains(schemes, action.Scheme) {
		errs = append(errs, field.NotSupported(at.Child("scheme"), action.Scheme, schemes))
	}
	for i, header := range action.HTTPHeaders {
		at := at.Child("httpHeaders").Index(i)
		for _, problem := range validation.IsHTTPHeaderName(header.Name) {
			errs = append(errs, field.Invalid(at.Child("name"), header.Name, problem))
		}
		if !httpguts.ValidHeaderFieldValue(header.Value) {
			// The value may be a secret.
			errs = append(errs, field.Invalid(at.Child("value"), field.OmitValueType{}, "must have no line break or control character"))
		}
	}
	return errs
}

func validatePort(at *field.Path, c v1.Container, port intstr.IntOrString) field.ErrorList {
	number, found := portNumber(c, port)
	if !found {
		return field.ErrorList{field.Invalid(at, port.StrVal, "must be a number without quotes, or the name of one of the container's ports")}
	}
	var errs field.ErrorList
	for _, problem := range validation.IsValidPortNum(number) {
		errs = append(errs, field.Invalid(at, number, problem))
	}
	return errs
}
