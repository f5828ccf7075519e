//go:build linux

package testenv

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/require"
)

// Registry serves, on loopback, an image for each tag in users, and returns their repository.
// Each is Image with the tag in /tag, and runs as that user. With a password, a client has to
// log in as "podrig".
func (c *Containerd) Registry(t testing.TB, password string, users map[string]string) (repository string) {
	t.Helper()
	const manifestType = "application/vnd.oci.image.manifest.v1+json"
	files := map[string][]byte{}
	describe := func(kind string, data []byte) (digest, descriptor string) {
		digest = fmt.Sprintf("sha256:%x", sha256.Sum256(data))
		files[digest] = data
		return digest, fmt.Sprintf(`{"mediaType": "application/vnd.oci.image.%s", "digest": %q, "size": %d}`, kind, digest, len(data))
	}
	busybox, err := os.ReadFile(filepath.Join(c.dir, "layer.tar"))
	require.NoError(t, err)
	baseDigest, base := describe("layer.v1.tar", busybox)
	for tag, user := range users {
		var layer bytes.Buffer
		archive := tar.NewWriter(&layer)
		require.NoError(t, archive.AddFS(fstest.MapFS{"tag": {Data: []byte(tag), Mode: 0o644}}))
		require.NoError(t, archive.Close())
		topDigest, top := describe("layer.v1.tar", layer.Bytes())
		_, config := describe("config.v1+json", fmt.Appendf(nil,
			`{"os": "linux", "architecture": %q, "config": {"User": %q, "Env": ["PATH=/bin"]}, "rootfs": {"type": "layers", "diff_ids": [%q, %q]}}`,
			runtime.GOARCH, user, baseDigest, topDigest))
		files[tag] = fmt.Appendf(nil, `{"schemaVersion": 2, "mediaType": %q, "config": %s, "layers": [%s, %s]}`, manifestType, config, base, top)
		describe("manifest.v1+json", files[tag])
	}

	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		data, found := files[path.Base(r.URL.Path)]
		switch user, given, _ := r.BasicAuth(); {
		case password != "" && (user != "podrig" || given != password):
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
		case !found:
			http.NotFound(w, r)
		default:
			w.Header().Set("Content-Type", manifestType) // a client reads it only for a manifest
			http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(data))
		}
	}))
	t.Cleanup(server.Close)
	return strings.TrimPrefix(server.URL, "http://") + "/test"
}
