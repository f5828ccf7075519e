package requests

import (
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"reflect"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"knative.dev/pkg/network/handlers"

	"github.com/podrig/podrig/contrib/knative"
	"github.com/podrig/podrig/drain"
)

var headerValues = []struct {
	name   string
	values []string
}{
	{"User-Agent", []string{"", "kube-probe/", "kube-probe/1.34", "kube-probe", "Kube-Probe/1", " kube-probe/1", "balancer/2", "curl/8"}},
	{"K-Network-Probe", []string{"", "probe", "probe", "Probe", "probe ", "queue"}},
	{"K-Network-Hash", []string{"", "abc", "override", " ", "é<b>"}},
	{"K-Kubelet-Probe", []string{"queue"}},
	{"Upgrade", []string{"", "websocket"}},
}

func randomRequest(random *rand.Rand) *http.Request {
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	r := httptest.NewRequest(pick("GET", "HEAD", "POST", "CONNECT"), pick("/", "/healthz", "/a?b=c"), nil)
	for _, header := range headerValues {
		for range random.IntN(3) {
			r.Header.Add(header.name, pick(header.values...))
		}
	}
	return r
}

func answer(status int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }
}

func TestProbeRepliesMatchKnative(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	app, seen := answer(http.StatusTeapot), map[int]bool{}
	for options := range 8 {
		// These two settings ask for what Knative does by default.
		cfg, theirs := drain.Config{ProbeHandler: answer(http.StatusOK), NoGoAway: true}, &handlers.Drainer{Inner: app}
		if options&1 != 0 {
			cfg.ProbeHandler, theirs.HealthCheck = answer(http.StatusAccepted), answer(http.StatusAccepted)
		}
		if options&2 != 0 {
			cfg.ProbeUserAgents, theirs.HealthCheckUAPrefixes = []string{"balancer/"}, []string{"balancer/"}
		}
		draining := options&4 != 0
		dropIn := &knative.Drainer{
			Inner: app, HealthCheck: theirs.HealthCheck, HealthCheckUAPrefixes: theirs.HealthCheckUAPrefixes, QuietPeriod: time.Hour,
		}
		if draining {
			holdDrain(t, dropIn, dropIn.Drain, dropIn.Reset)
		}
		subjects, original := []http.Handler{ours(t, cfg, app, draining), dropIn}, peer(t, theirs, draining)
		for i := range 10_000 {
			r, got, want := randomRequest(random), httptest.NewRecorder(), httptest.NewRecorder()
			subjects[i%len(subjects)].ServeHTTP(got, r)
			original.ServeHTTP(want, r)
			seen[want.Code] = true
			require.Equal(t, want.Code, got.Code, "options %d, %v", options, r.Header)
			require.Equal(t, want.Header(), got.Header(), "options %d, %v", options, r.Header)
			if want.Code == http.StatusBadRequest {
				// Deliberate: each words this error in its own way.
				require.Contains(t, got.Body.String(), "K-Network-Hash")
				continue
			}
			require.Equal(t, want.Body.String(), got.Body.String(), "options %d, %v", options, r.Header)
		}
	}
	require.Equal(t, map[int]bool{200: true, 202: true, 400: true, 418: true, 503: true}, seen)
}

func TestDropInHasKnativesFieldsAndMethods(t *testing.T) {
	theirs, dropIn := reflect.ValueOf(new(handlers.Drainer)), reflect.ValueOf(new(knative.Drainer))
	for field := range theirs.Elem().Type().Fields() {
		if field.IsExported() {
			require.Equal(t, field.Type, dropIn.Elem().FieldByName(field.Name).Type(), field.Name)
		}
	}
	for method, value := range theirs.Methods() {
		require.Equal(t, value.Type(), dropIn.MethodByName(method.Name).Type(), method.Name)
	}
}
