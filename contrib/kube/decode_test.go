package kube_test

import (
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/podrig/podrig/contrib/kube"
)

const webManifest = `apiVersion: v1
kind: Pod
metadata:
  name: web
  creationTimestamp: null
  labels: {8080: café, "on": "yes"}
spec:
  containers:
  - name: app
    args:
    - |
      one
      ---
      two
    env:
    - {name: VERSION, value: "1.10"}
    - {name: DAY, value: 2024-01-02}
    - {name: COMMIT, value: "1e-999999999"}
    resources:
      limits: {cpu: 0.5, memory: 64Mi}
`

// savedForms returns text as editors and people also save it.
func savedForms(t *testing.T, text string) map[string]string {
	utf16 := func(order unicode.Endianness) string {
		s, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
		require.NoError(t, err)
		return s
	}
	return map[string]string{
		"clean":                text,
		"CRLF":                 strings.ReplaceAll(text, "\n", "\r\n"),
		"BOM":                  "\ufeff" + text,
		"UTF-16LE":             utf16(unicode.LittleEndian),
		"UTF-16BE":             utf16(unicode.BigEndian),
		"comments":             "# about\n\n" + text + "# end\n",
		"leading marker":       "# about\n---\n" + text,
		"trailing marker":      text + "---\n# nothing\n",
		"end marker":           text + "...\n",
		"directive":            "%YAML 1.1\n---\n" + text,
		"empty first document": "---\n# Source: chart/empty.yaml\n---\n" + text,
		"no final newline":     strings.TrimSuffix(text, "\n"),
		"CR":                   strings.ReplaceAll("---\n---\n"+text, "\n", "\r"),
	}
}

func TestDecodePodReadsEverySavedForm(t *testing.T) {
	for name, text := range savedForms(t, webManifest) {
		t.Run(name, func(t *testing.T) {
			pod, err := kube.DecodePod([]byte(text))
			require.NoError(t, err)
			assert.Equal(t, map[string]string{"8080": "café", "on": "yes"}, pod.Labels)
			app := pod.Spec.Containers[0]
			assert.Equal(t, []string{"one\n---\ntwo\n"}, app.Args)
			assert.Equal(t, "1.10", app.Env[0].Value)
			assert.Equal(t, "2024-01-02", app.Env[1].Value)
			assert.Equal(t, "1e-999999999", app.Env[2].Value)
			assert.EqualValues(t, 500, app.Resources.Limits.Cpu().MilliValue())
		})
	}
}

func TestDecodePodReadsJSON(t *testing.T) {
	const text = "{\n\t\"apiVersion\": \"v1\", \"kind\": \"Pod\",\n\t\"metadata\": {\"name\": \"a\\/\\ud83d\\ude00\"}\n}\n"
	forms := savedForms(t, text)
	for _, name := range []string{"clean", "CRLF", "BOM", "UTF-16LE"} {
		pod, err := kube.DecodePod([]byte(forms[name]))
		require.NoError(t, err, name)
		assert.Equal(t, "a/😀", pod.Name, name)
	}
}

func TestDecodePodRefuses(t *testing.T) {
	const head, jsonHead = "apiVersion: v1\nkind: Pod\n", `{"apiVersion":"v1","kind":"Pod",`
	container := func(fields string) string { return head + "spec: {containers: [{" + fields + "}]}" }
	for name, c := range map[string]struct{ text, want string }{
		"empty":              {"", "empty"},
		"only comments":      {"# nothing\n---\n", "empty"},
		"second document":    {head + "---\n" + head, "line 3: a second document"},
		"another kind":       {"apiVersion: apps/v1\nkind: Deployment\nspec: {replicas: 1}", `kind "Deployment"`},
		"no kind":            {"metadata: {name: a}", `want "v1" and "Pod"`},
		"a list":             {"[1]", "want an object"},
		"too large":          {head + strings.Repeat("#", kube.MaxManifestSize), "limit of 10 MiB"},
		"Latin-1":            {head + "metadata: {name: caf\xe9}", "UTF-8"},
		"Latin-1 after BOM":  {"\ufeff" + head + "metadata: {name: caf\xe9}", "UTF-8"},
		"bad syntax":         {head + "spec:\n\tx: 1", `line 4: found character that cannot start any token; line 4 is indented with a tab`},
		"no-break space":     {"apiVersion:\u00a0v1\nkind: Pod", "line 1 has a no-break space"},
		"comment in JSON":    {"// web\n{\n\"kind\": \"Pod\"}", "line 1 begins with //"},
		"code fence":         {"```yaml\n" + head, "code fence"},
		"string for number":  {head + `spec: {priority: "1"}`, "spec.priority: found string, want int32"},
		"alias to a bad key": {head + "spec: {priority: &p 010, nodeSelector: {*p : a}}", "the key as text"},
		"alias in itself":    {head + "spec: &s {a: *s}", "contains itself"},
		"swelling aliases":   {container("image: &a " + strings.Repeat("x", 1<<16) + ", args: [" + strings.Repeat("*a,", 200) + "]"), "aliases expanded"},
		"unknown field":      {container("imagee: a"), `unknown field "spec.containers[0].imagee"`},
		"wrong case":         {container("Image: a"), `unknown field "spec.containers[0].Image"`},
		"wrong case at top":  {"apiVersion: v1\nKind: Pod", `unknown field "Kind"`},
		"duplicate":          {container("image: a, image: b"), `line 3: key "image" already set`},
		"duplicate in JSON":  {jsonHead + `"metadata":{"name":"a","name":"b"}}`, `duplicate field "name" in pod.metadata`},
		"float for string":   {container("env: [{value: 1.10}]"), "env.value: found a number where a string belongs"},
		"octal for string":   {container("args: [010]"), "args: found a number"},
		"bool for string":    {container("args: [yes]"), "args: found a bool"},
		"bool for enum":      {head + "spec: {restartPolicy: no}", "restartPolicy: found a bool"},
		"null argument":      {container("args: [ls, ~]"), "line 3: YAML reads ~ and null as no value"},
		"null value":         {container("env: [{value: null}]"), "as no value"},
		"null label":         {head + "metadata: {labels: {a: Null}}", "as no value"},
		"float key":          {head + "metadata: {labels: {1.10: a}}", "line 3, column 21: YAML does not read the key as text"},
		"octal key":          {head + "metadata: {labels: {010: a}}", "the key as text"},
		"bool key":           {head + "metadata: {labels: {on: a}}", "the key as text"},
		"bad quantity":       {container("resources: {limits: {memory: 100MB}}"), `spec.containers[0].resources.limits.memory: bad quantity "100MB"`},
		"endless quantity":   {head + `spec: {volumes: [{emptyDir: {sizeLimit: "1e-999999999"}}]}`, "sizeLimit: bad quantity"},
		"endless number":     {jsonHead + `"spec":{"overhead":{"cpu":1e-999999999}}}`, "exponent"},
		"long quantity":      {head + `spec: {overhead: {cpu: "` + strings.Repeat("1", 300) + `"}}`, "at most 256"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := kube.DecodePod([]byte(c.text))
			require.ErrorContains(t, err, c.want)
			assert.True(t, strings.HasPrefix(err.Error(), "kube: "), err)
		})
	}
}

func TestNoErrorQuotesAValue(t *testing.T) {
	for _, env := range []string{
		`{name: A, value: "hunter2}`, "{name: A, value: *hunter2}", "{name: A, value: !hunter2 }", "{name: A, value:hunter2}",
		"{name: A, value: !!int hunter2}", "{name: A, value: {{ hunter2 }}}", "{name: A, value: @hunter2}", "A=hunter2",
		"{A=hunter2}", "{name: A, value: [hunter2]}", "{name: A, value: hunter2, value: hunter2}", "{<<: hunter2}",
		"name: A\n\tvalue: hunter2", "{name: A, value: &hunter2 [*hunter2]}",
	} {
		_, err := kube.DecodePod([]byte("apiVersion: v1\nkind: Pod\nspec:\n containers:\n - env:\n   - " + env))
		require.Error(t, err, env)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func TestManySmallValuesCostLittleMemory(t *testing.T) {
	const head = `{"apiVersion":"v1","kind":"Pod","spec":{"containers":[`
	aliases := "[&a {env: [" + strings.Repeat("{},", 1000) + "]}," + strings.Repeat("*a,", 1000) + "]"
	for text, want := range map[string]string{
		head + strings.Repeat("{},", 3_400_000) + "{}]}}":                "too many values",
		"#\n" + head + strings.Repeat("{},", 3_400_000) + "{}]}}":        "too many values",
		"apiVersion: v1\nkind: Pod\nspec: {containers: " + aliases + "}": "aliases expanded",
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := kube.DecodePod([]byte(text))
		runtime.ReadMemStats(&after)
		require.ErrorContains(t, err, want)
		require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(64<<20))
	}
}

func FuzzDecodePod(f *testing.F) {
	f.Add([]byte(webManifest))
	f.Add([]byte("---\n---\n" + webManifest + "---\n"))
	f.Add([]byte(`{"apiVersion":"v1","kind":"Pod","spec":{"overhead":{"cpu":"1e3"},"containers":[null]}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		pod, err := kube.DecodePod(data)
		if err != nil {
			return
		}
		require.Equal(t, "Pod", pod.Kind)
		_, _ = kube.Node{}.Convert(pod, "") // must not panic
		for name, n := range kube.EvictionPod(pod, "").Requests {
			require.GreaterOrEqual(t, n, int64(0), name)
		}
	})
}
