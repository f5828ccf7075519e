package drain

import (
	"net/http"
	"strings"
)

const (
	kubeletUserAgent   = "kube-probe/"
	networkProbeHeader = "K-Network-Probe"
	networkHashHeader  = "K-Network-Hash"
)

// Handler counts the requests that it passes to next, in every state, and
// answers readiness probes itself, on any path:
//
//	Request                  Serving                           Otherwise
//	a probe's User-Agent     Config.ProbeHandler, or 200       503
//	K-Network-Probe: probe   200 with K-Network-Hash echoed,   503
//	                         or 400 if that is empty
//
// A probe that is a gRPC health call gets SERVING where another would get a
// status from 200 to 399, and NOT_SERVING otherwise.
//
// A request counts until next returns or panics; an idle connection does not
// count. Only Upgrade and CONNECT requests get a wrapped ResponseWriter, so a
// connection hijacked from any other request counts only as that request does.
//
// For h2c use [http.Server.Protocols]. A handler that takes over whole
// connections, as golang.org/x/net/http2/h2c does, goes outside this one.
func (d *Drainer) Handler(next http.Handler) http.Handler { return &handler{d, next} }

type handler struct {
	*Drainer
	next http.Handler
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	cfg := &h.cfg
	switch {
	case h.isProbe(r):
		h.serveProbe(w, r)
	case first(r.Header, networkProbeHeader) == "probe":
		h.serveNetworkProbe(w, r)
	case cfg.IsExcluded != nil && cfg.IsExcluded(r):
		h.next.ServeHTTP(w, r)
	case r.Method == http.MethodConnect || first(r.Header, "Upgrade") != "":
		h.serveUpgrade(w, r)
	case cfg.IsLongLived != nil && cfg.IsLongLived(r):
		h.serveLongLived(w, r)
	default:
		h.serveOrdinary(w, r)
	}
}

func (h *handler) serveOrdinary(w http.ResponseWriter, r *http.Request) {
	draining := h.enter()
	defer h.leave()
	if draining && (h.cfg.CloseConnections || h.sendsGoAway(r)) {
		closeConnection(w)
	}
	h.next.ServeHTTP(w, r)
}

func (h *handler) serveLongLived(w http.ResponseWriter, r *http.Request) {
	end := h.BeginLongLived()
	defer end()
	if !h.Ready() && h.sendsGoAway(r) {
		closeConnection(w)
	}
	h.next.ServeHTTP(w, r)
}

func (h *handler) sendsGoAway(r *http.Request) bool {
	return r.ProtoMajor == 2 && (h.cfg.CloseConnections || !h.cfg.NoGoAway)
}

// closeConnection makes this the connection's last request. Over HTTP/2, net/http
// turns the header into GOAWAY, and lets the open streams finish.
func closeConnection(w http.ResponseWriter) { w.Header().Set("Connection", "close") }

// first is Header.Get without the cost of making the key canonical.
func first(h http.Header, canonicalKey string) string {
	if values := h[canonicalKey]; len(values) > 0 {
		return values[0]
	}
	return ""
}

func (h *handler) isProbe(r *http.Request) bool {
	agent := first(r.Header, "User-Agent")
	for _, prefix := range h.cfg.ProbeUserAgents {
		if strings.HasPrefix(agent, prefix) {
			return true
		}
	}
	return false
}

func (h *handler) serveProbe(w http.ResponseWriter, r *http.Request) {
	switch {
	case h.cfg.IsLiveness != nil && h.cfg.IsLiveness(r):
		h.next.ServeHTTP(w, r)
	case isGRPC(r.Header):
		h.serveGRPCProbe(w, r)
	case !h.Ready():
		refuseProbe(w)
	case h.cfg.ProbeHandler != nil:
		h.cfg.ProbeHandler.ServeHTTP(w, r)
	default:
		w.WriteHeader(http.StatusOK)
	}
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
