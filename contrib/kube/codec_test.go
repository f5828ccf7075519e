package kube_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/contrib/kube"
	"github.com/podrig/podrig/startupmonitor/startupmonitortest"
	"github.com/podrig/podrig/startupmonitor/staticpod"
)

const futurePod = `apiVersion: v1
kind: Pod
metadata:
  name: web
  labels: {app: web}
  futureMeta: 1
spec:
  futureField: {big: 9007199254740993, text: "<a&b>", word: "yes"}
  containers:
  - {name: main, image: web, futureList: [1.5, true]}
`

func TestCodecKeepsUnknownFields(t *testing.T) {
	meta := staticpod.Metadata{UID: "u", Labels: map[string]string{"revision": "3"}, Annotations: map[string]string{"note": "a: \"b\"\n"}}
	out, err := kube.Codec{}.WithMetadata([]byte(futurePod), meta)
	require.NoError(t, err)
	require.JSONEq(t, `{"apiVersion": "v1", "kind": "Pod",
		"metadata": {"name": "web", "uid": "u", "futureMeta": 1, "labels": {"revision": "3"}, "annotations": {"note": "a: \"b\"\n"}},
		"spec": {"futureField": {"big": 9007199254740993, "text": "<a&b>", "word": "yes"},
			"containers": [{"name": "main", "image": "web", "futureList": [1.5, true]}]}}`, string(out))
	require.Contains(t, string(out), "9007199254740993")
	got, err := kube.Codec{}.Metadata(out)
	require.NoError(t, err)
	require.Equal(t, meta, got)

	for _, same := range []string{string(out), "\ufeff---\n# a comment\n" + strings.ReplaceAll(futurePod, "\n", "\r\n")} {
		again, err := kube.Codec{}.WithMetadata([]byte(same), meta)
		require.NoError(t, err)
		require.Equal(t, string(out), string(again))
	}
}

func TestCodecNamesWhatIsWrong(t *testing.T) {
	for manifest, want := range map[string]string{
		"": "empty",
		strings.Replace(futurePod, "kind: Pod", "kind: Job", 1):   `kind "Job"`,
		strings.Replace(futurePod, "app: web", "revision: 3", 1):  "quotes",
		strings.Replace(futurePod, "name: web", "nme: web", 1):    "metadata.name",
		strings.Replace(futurePod, "containers", "Containers", 1): "spec.containers",
		`{"apiVersion":"v1","kind":"Pod","spec":{},"spec":{}}`:    "duplicate",
		futurePod + "---\n" + futurePod:                           "second document",
	} {
		_, err := kube.Codec{}.Metadata([]byte(manifest))
		require.ErrorContains(t, err, want)
		_, err = kube.Codec{}.WithMetadata([]byte(manifest), staticpod.Metadata{})
		require.ErrorContains(t, err, want)
	}
}

func TestCodecServesTheStore(t *testing.T) {
	store, err := staticpod.New(staticpod.Layout{TargetName: "app", ManifestsDir: t.TempDir(), ResourceDir: t.TempDir()},
		kube.Codec{}, staticpod.Config{NoSync: true})
	require.NoError(t, err)
	require.NoError(t, startupmonitortest.CheckAnyStore(t.Context(), store, func(name string) (int, error) {
		return store.Install(t.Context(), startupmonitortest.Manifest(name))
	}))
}

func TestCodecNamesABadQuantity(t *testing.T) {
	for _, quantity := range []string{"100MB", `"1e-9999"`} {
		_, err := kube.Codec{}.Metadata([]byte(strings.Replace(futurePod, "image: web", "resources: {requests: {memory: "+quantity+"}}", 1)))
		require.ErrorContains(t, err, "spec.containers[0].resources.requests.memory: bad quantity")
	}
}

func TestCodecRefusesWhatIndentingWouldInflate(t *testing.T) {
	nested := `{"future":` + strings.Repeat("[", 9000) + strings.Repeat("]", 9000) + ","
	_, err := kube.Codec{}.WithMetadata([]byte(nested+string(startupmonitortest.Manifest("a"))[1:]), staticpod.Metadata{})
	require.ErrorContains(t, err, "limit of 100 levels")
}
