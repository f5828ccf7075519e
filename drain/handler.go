package drain

import (
	"net/http"
	"slices"
	"strings"
)

const (
	kubeletProbeAgent  = "kube-probe/"
	kubeletHookAgent   = "kube-lifecycle/"
	networkProbeHeader = "K-Network-Probe"
	networkHashHeader  = "K-Network-Hash"
	scrapeHeader       = "X-Prometheus-Scrape-Timeout-Seconds"
)

// Handler passes requests to next, in every state, and counts them until next
// returns or panics. An idle connection does not count. During a drain, each
// response closes its connection, unless Config.NoGoAway is set.
//
// Probes are known by their User-Agent or Knative's header, and are not counted.
// Neither are the kubelet's calls of a lifecycle hook, or Prometheus's scrapes during a drain.
//
//	Request                  Serving                           Otherwise
//	a liveness probe         next answers                      next answers
//	another probe            next answers                      503, or gRPC's NOT_SERVING
//	K-Network-Probe: probe   200 with K-Network-Hash echoed,   503
//	                         or 400 if that is empty
//
// A connection that is hijacked from an Upgrade or CONNECT request is long-lived
// work until it is closed, and so is a CONNECT stream over HTTP/2. Only those
// requests get a wrapped ResponseWriter.
//
// For h2c use [http.Server.Protocols]. A handler that takes over whole
// connections, as golang.org/x/net/http2/h2c does, goes outside this one.
func (d *Drainer) Handler(next http.Handler) http.Handler {
	d.hasHandler.Store(true)
	return &handler{d, next}
}

// PreStopHandler serves the application's preStop hook, on any path. It drains and
// answers 200, or 503 and the cause if the drain was reset or timed out. Serve it
// on an admin port, since anyone who calls it takes the pod out of service.
//
// Once the last such call has ended, the drainer polls Config.HealthCheck. It
// serves again when a check has failed and a later one passes, or when one passes
// after Config.ResumeAfter. With no check, it serves again at ResumeAfter. A call of
// Drain or Shutdown prevents that.
func (d *Drainer) PreStopHandler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := d.wait(r.Context(), CallPreStop); err != nil {
			d.cfg.Logger.Warn("drain: preStop ended early", "err", err)
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	})
}

type handler struct {
	*Drainer
	next http.Handler
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch agent := first(r.Header, "User-Agent"); {
	case h.isProbe(agent):
		h.serveProbe(w, r)
	case first(r.Header, networkProbeHeader) == "probe":
		h.serveNetworkProbe(w, r)
	case strings.HasPrefix(agent, kubeletHookAgent): // a preStop call would wait for itself
		h.next.ServeHTTP(w, r)
	case h.isExcluded(r):
		h.next.ServeHTTP(w, r)
	default:
		h.serveCounted(w, r)
	}
}

func (h *handler) isExcluded(r *http.Request) bool {
	if h.cfg.IsExcluded != nil {
		return h.cfg.IsExcluded(r)
	}
	// Prometheus goes on scraping a pod that is not ready, so the quiet period might never pass.
	return !h.Ready() && first(r.Header, scrapeHeader) != ""
}

// closeValue is shared, so that a request allocates nothing. Over HTTP/2, net/http
// turns it into GOAWAY, and lets the open streams finish.
var closeValue = []string{"close"}

func (h *handler) serveCounted(w http.ResponseWriter, r *http.Request) {
	if !h.Ready() && !h.cfg.NoGoAway {
		w.Header()["Connection"] = closeValue
	}
	connect := r.Method == http.MethodConnect
	mayHijack := r.ProtoMajor < 2 && (connect || first(r.Header, "Upgrade") != "")
	var end func()
	switch {
	case connect && !mayHijack, h.cfg.IsLongLived != nil && h.cfg.IsLongLived(r):
		end = h.BeginLongLived()
	case mayHijack: // ordinary work so far, since a handler may ignore an Upgrade header
		end = h.Begin()
	default:
		h.enter()
		defer h.leave()
		h.next.ServeHTTP(w, r)
		return
	}
	defer end()
	if mayHijack {
		w = &hijackWriter{ResponseWriter: w, drainer: h.Drainer, endRequest: end, connect: connect}
	}
	h.next.ServeHTTP(w, r)
}

// first is Header.Get without the cost of making the key canonical.
func first(h http.Header, canonicalKey string) string {
	if values := h[canonicalKey]; len(values) > 0 {
		return values[0]
	}
	return ""
}

func (h *handler) isProbe(agent string) bool {
	return strings.HasPrefix(agent, kubeletProbeAgent) ||
		slices.ContainsFunc(h.cfg.ProbeUserAgents, func(prefix string) bool { return strings.HasPrefix(agent, prefix) })
}

func (h *handler) serveProbe(w http.ResponseWriter, r *http.Request) {
	answer := h.cfg.ProbeHandler
	if answer == nil {
		answer = h.next
	}
	switch {
	case h.cfg.IsLiveness != nil && h.cfg.IsLiveness(r):
		h.next.ServeHTTP(w, r)
	case isGRPC(r.Header):
		serveGRPCProbe(w, r, h.Ready() || h.cfg.IsLiveness == nil && asksForLiveness(r), answer)
	case h.Ready(), h.cfg.IsLiveness == nil && isLivenessPath(r.URL.Path):
		answer.ServeHTTP(w, r)
	default:
		refuseProbe(w)
	}
}

func isLivenessPath(path string) bool {
	return slices.ContainsFunc(strings.Split(path, "/"), func(part string) bool {
		return part == "livez" || part == "live" || part == "liveness"
	})
}

func (h *handler) serveNetworkProbe(w http.ResponseWriter, r *http.Request) {
	switch hash := first(r.Header, networkHashHeader); {
	case !h.Ready():
		refuseProbe(w)
	case hash == "":
		http.Error(w, "the probe has no "+networkHashHeader+" header", http.StatusBadRequest)
	default:
		w.Header().Set(networkHashHeader, hash)
		w.WriteHeader(http.StatusOK)
	}
}

func refuseProbe(w http.ResponseWriter) {
	http.Error(w, "shutting down", http.StatusServiceUnavailable)
}
