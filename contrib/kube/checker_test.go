package kube_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/contrib/kube"
	"github.com/podrig/podrig/startupmonitor"
)

func checkPods(t *testing.T, code int, body string) (startupmonitor.Status, error) {
	return checkPodsFor(t, startupmonitor.Live{Revision: 2, UID: "new"}, code, body)
}

func checkPodsFor(t *testing.T, watched startupmonitor.Live, code int, body string) (startupmonitor.Status, error) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(code)
		fmt.Fprint(w, body)
	}))
	defer server.Close()
	checker, err := kube.NewPodsChecker(server.URL, "web", kube.PodsCheckerConfig{MaxRestarts: 5})
	require.NoError(t, err)
	return checker.Check(t.Context(), watched)
}

func TestPodsChecker(t *testing.T) {
	const (
		ours  = `"name":"web-node","labels":{"revision":"2"}`
		ready = `"conditions":[{"type":"Ready","status":"True"}],"containerStatuses":[{"name":"a","ready":true,"state":{"running":{}}}]`
		crash = `"containerStatuses":[{"name":"a","restartCount":%d,"state":{"waiting":{"reason":"CrashLoopBackOff"}},"lastState":{"terminated":{"exitCode":7}}}]`
	)
	pod := func(meta, status string) string {
		return `{"metadata":{` + meta + `},"spec":{"nodeName":"node"},"status":{` + status + `}}`
	}
	type status = startupmonitor.Status
	isReady := status{Revision: 2, Ready: true, Progress: []string{"container a started", "container a ready"}}
	for name, tc := range map[string]struct {
		pods []string
		want status
	}{
		"kubelet's name":  {[]string{pod(ours, ready)}, isReady},
		"manifest's name": {[]string{pod(`"name":"web","labels":{"revision":"2"}`, ready)}, isReady},
		"another pod":     {[]string{pod(`"name":"web-guard-node","labels":{"revision":"2"}`, ready)}, status{Reason: "PodNotFound"}},
		"other namespace": {[]string{pod(ours+`,"namespace":"x"`, ready)}, status{Reason: "PodNotFound"}},
		"old revision":    {[]string{pod(`"name":"web","labels":{"revision":"1"}`, ready)}, status{Reason: "WrongRevision"}},
		"still stopping":  {[]string{pod(ours+`,"deletionTimestamp":"2026-01-02T03:04:05Z"`, ready)}, status{Reason: "PodTerminating"}},
		"old beside new":  {[]string{pod(ours, ""), pod(`"name":"web"`, ready)}, status{Revision: 2, Reason: "NotReady"}},
		"beside remains":  {[]string{pod(ours, `"phase":"Failed"`), pod(ours, ready)}, isReady},
		"this install":    {[]string{pod(ours+`,"annotations":{"kubernetes.io/config.hash":"new"}`, ready)}, isReady},
		"the install before": {
			[]string{pod(ours+`,"annotations":{"kubernetes.io/config.hash":"old"}`, ready)}, status{Reason: "NotReady"},
		},
		"rejected":   {[]string{pod(ours, `"phase":"Failed","reason":"OutOfcpu"`)}, status{Revision: 2, Hopeless: true, Reason: "OutOfcpu"}},
		"crash loop": {[]string{pod(ours, fmt.Sprintf(crash, 4))}, status{Revision: 2, Reason: "CrashLoopBackOff", Progress: []string{"container a started"}}},
		"restart limit": {
			[]string{pod(ours, fmt.Sprintf(crash, 5))},
			status{Revision: 2, Hopeless: true, Reason: "CrashLoopBackOff", Progress: []string{"container a started"}},
		},
		"bad image": {
			[]string{pod(ours, `"containerStatuses":[{"name":"a"},{"name":"b","state":{"waiting":{"reason":"InvalidImageName"}}}]`)},
			status{Revision: 2, Hopeless: true, Reason: "InvalidImageName"},
		},
		"initializing": {
			[]string{pod(ours, `"initContainerStatuses":[{"name":"i","ready":true,"state":{"terminated":{}}},{"name":"j","state":{"running":{}}}]`)},
			status{Revision: 2, Reason: "ContainerNotReady", Progress: []string{"init container i started", "init container i finished", "init container j started"}},
		},
	} {
		got, err := checkPods(t, http.StatusOK, `{"items":[`+strings.Join(tc.pods, ",")+`]}`)
		require.NoError(t, err, name)
		got.Instance, got.Message = "", ""
		require.Equal(t, tc.want, got, name)
	}

	before, err := checkPods(t, http.StatusOK, `{"items":[`+pod(ours, fmt.Sprintf(crash, 1))+`]}`)
	require.NoError(t, err)
	after, err := checkPods(t, http.StatusOK, `{"items":[`+pod(ours, fmt.Sprintf(crash, 2))+`]}`)
	require.NoError(t, err)
	require.NotEqual(t, before.Instance, after.Instance)
	require.Equal(t, "container a is waiting; it last exited with status 7", after.Message)
}

func TestAnEditThatRemovesTheUIDIsNotJudgedByThePodBefore(t *testing.T) {
	for hash, want := range map[string]int{"0b7c3e1a-52f4-4d0e-9a61-7c1d2e3f4a5b": 0, "6f1ed002ab5595859014ebf0951522d9": 2} {
		got, err := checkPodsFor(t, startupmonitor.Live{Revision: 2, Install: "edited"}, http.StatusOK,
			`{"items":[{"metadata":{"name":"web","labels":{"revision":"2"},"annotations":{"kubernetes.io/config.hash":"`+hash+`"}}}]}`)
		require.NoError(t, err)
		require.Equal(t, want, got.Revision, hash)
	}
}

func TestPodsCheckerErrors(t *testing.T) {
	_, err := checkPods(t, http.StatusForbidden, "")
	require.ErrorContains(t, err, "403")
	_, err = checkPods(t, http.StatusOK, "<html>")
	require.ErrorContains(t, err, "PodList")
	_, err = checkPods(t, http.StatusOK, `{"kubeletconfig":{}}`)
	require.ErrorContains(t, err, "PodList")
	_, err = checkPods(t, http.StatusOK, `{"kind":"PodList","items":null}`)
	require.NoError(t, err)
	_, err = kube.NewPodsChecker("localhost/pods", "web", kube.PodsCheckerConfig{})
	require.ErrorContains(t, err, "URL")
}

func TestAListThatIsTooLargeIsRefused(t *testing.T) {
	const web = `{"metadata":{"name":"web","labels":{"revision":"2"}}`
	empties := strings.Repeat("{},", 1<<20) + "{}"
	for want, items := range map[string]string{
		"limit of 10000 pods": empties,
		"limit of 256 KiB":    web + `,"status":{"containerStatuses":[` + empties + `]}}`,
		"limit of 16 MiB":     `{"kind":"` + strings.Repeat("a", 17<<20) + `"}`,
		"more than 16 times":  strings.Repeat(web+"},", 17) + "{}",
	} {
		_, err := checkPods(t, http.StatusOK, `{"items":[`+items+`]}`)
		require.ErrorContains(t, err, want)
	}
	status, err := checkPods(t, http.StatusOK, `{"items":[`+web+`,"spec":{"containers":[`+empties+`]}}]}`)
	require.NoError(t, err, "a spec is not decoded")
	require.Equal(t, 2, status.Revision)

	_, err = checkPods(t, http.StatusOK, `{"items":[{}`)
	require.Error(t, err, "a list that is cut off is not one without the pod")
}
