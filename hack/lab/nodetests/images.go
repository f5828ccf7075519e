//go:build linux

package main

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/client-go/util/cert"
)

const manifestType = "application/vnd.oci.image.manifest.v1+json"

// files are a layer's, by their paths.
type files map[string][]byte

// scripts stand in for what the cases run and Debian's busybox lacks.
var scripts = files{
	// The cases ask it only for the time of day, to the millisecond.
	"bin/nmeter": []byte("#!/bin/bash\nnow=$EPOCHREALTIME\nprintf '%(%T)T.%.3s\\n' \"${now%.*}\" \"${now#*.}\"\n"),
	"bin/curl":   []byte("#!/bin/sh\nexec wget -qO- \"$1\"\n"),
	"pause":      []byte("#!/bin/sh\ntrap 'exit 0' INT TERM\nsleep 1000000000 & wait\n"),
}

// blobs are layers, configs and manifests, by their digests.
type blobs map[string][]byte

// startRegistry serves the cases' images on loopback, and writes the file that sends the cases
// there. The images are made of this machine's programs.
func startRegistry(ctx context.Context, sandbox, listFile string) error {
	busybox, err := os.ReadFile(filepath.Join(sandbox, "layer.tar"))
	if err != nil {
		return err
	}
	tools := maps.Clone(scripts)
	if err := tools.addProgram(ctx, "bin/bash", "bash"); err != nil {
		return err
	}
	base := [][]byte{busybox, tools.layer()}
	agnhost := privateRegistry(base)
	if err := agnhost.addProgram(ctx, "agnhost", filepath.Join(*bin, "agnhost")); err != nil {
		return err
	}
	if agnhost["localhost.crt"], agnhost["localhost.key"], err = cert.GenerateSelfSignedCertKey("localhost", nil, nil); err != nil {
		return err
	}
	reg := &registry{store: blobs{}, tagged: map[string]string{}, images: map[string]image{
		"busybox": {base, nil, []string{"sh"}},
		"pause":   {base, []string{"/pause"}, nil},
		"nginx":   {base, nil, []string{"/pause"}}, // no case calls it
		"agnhost": {append(base, agnhost.layer()), []string{"/agnhost"}, []string{"pause"}},
	}}

	mux := http.NewServeMux()
	mux.HandleFunc("/v2/{name}/{kind}/{reference}", func(w http.ResponseWriter, r *http.Request) {
		data := reg.get(r.PathValue("name"), r.PathValue("reference"))
		if data == nil {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Content-Type", manifestType) // a client reads it only for a manifest
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(data))
	})
	address := httptest.NewServer(mux).Listener.Addr().String()
	var list []byte
	for _, key := range strings.Fields("promoterE2e buildImage invalid gcEtcd gc sigStorage private dockerLibrary cloudProviderGcp") {
		list = fmt.Appendf(list, "%sRegistry: %q\n", key, address)
	}
	return os.WriteFile(listFile, list, 0o600)
}

type image struct {
	layers              [][]byte
	entrypoint, command []string
}

// registry has every tag of each of its images.
type registry struct {
	images map[string]image // by name

	mu     sync.Mutex // guards the fields below
	store  blobs
	tagged map[string]string // the digest for each name:tag that has been asked for
}

// get returns a blob by its digest, a manifest by its tag, or nil. Each tag gets an image of
// its own, since containerd shows an image by its first tag, and the cases compare that.
func (r *registry) get(name, reference string) []byte {
	r.mu.Lock()
	defer r.mu.Unlock()
	i, known := r.images[name]
	if !known || strings.HasPrefix(reference, "sha256:") {
		return r.store[reference]
	}
	key := name + ":" + reference
	if r.tagged[key] == "" {
		mark := files{"tag": []byte(key)}.layer()
		r.tagged[key] = r.store.addImage(append(slices.Clone(i.layers), mark), i.entrypoint, i.command)
	}
	return r.store[r.tagged[key]]
}

// privateRegistry returns what agnhost's fake-registry-server serves: the image pause:testing.
func privateRegistry(layers [][]byte) files {
	const root = "var/registry/pause"
	store := blobs{}
	manifest := store.addImage(layers, []string{"/pause"}, []string{"private"})
	f := files{root + "/manifests/testing": []byte(manifest)}
	for digest, data := range store {
		kind, sum := "blobs", strings.TrimPrefix(digest, "sha256:")
		if digest == manifest {
			kind = "manifests"
		}
		f[path.Join(root, kind, "sha256", sum[:2], sum, "data")] = data
	}
	return f
}

// addProgram also adds the libraries that the program needs.
func (f files) addProgram(ctx context.Context, name, program string) (err error) {
	if program, err = exec.LookPath(program); err != nil {
		return err
	}
	libraries, _ := exec.CommandContext(ctx, "ldd", program).Output() // it fails for a static program
	for _, library := range regexp.MustCompile(`/\S+`).FindAllString(string(libraries), -1) {
		if f[library[1:]], err = os.ReadFile(library); err != nil {
			return err
		}
	}
	f[name], err = os.ReadFile(program)
	return err
}

func (f files) layer() []byte {
	var buffer bytes.Buffer
	archive := tar.NewWriter(&buffer)
	for _, name := range slices.Sorted(maps.Keys(f)) {
		_ = archive.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(f[name]))}) // a Buffer does not fail
		_, _ = archive.Write(f[name])
	}
	_ = archive.Close()
	return buffer.Bytes()
}

// addImage returns the digest of the image's manifest.
func (b blobs) addImage(layers [][]byte, entrypoint, command []string) string {
	var digests, descriptors []string
	for _, layer := range layers {
		digest, descriptor := b.add("layer.v1.tar", layer)
		digests, descriptors = append(digests, digest), append(descriptors, descriptor)
	}
	_, config := b.add("config.v1+json", fmt.Appendf(nil,
		`{"os": "linux", "architecture": %q, "config": {"Env": ["PATH=/bin"], "Entrypoint": %s, "Cmd": %s}, "rootfs": {"type": "layers", "diff_ids": %s}}`,
		runtime.GOARCH, jsonList(entrypoint), jsonList(command), jsonList(digests)))
	digest, _ := b.add("manifest.v1+json", fmt.Appendf(nil,
		`{"schemaVersion": 2, "mediaType": %q, "config": %s, "layers": [%s]}`, manifestType, config, strings.Join(descriptors, ",")))
	return digest
}

func (b blobs) add(kind string, data []byte) (digest, descriptor string) {
	digest = fmt.Sprintf("sha256:%x", sha256.Sum256(data))
	b[digest] = data
	return digest, fmt.Sprintf(`{"mediaType": "application/vnd.oci.image.%s", "digest": %q, "size": %d}`, kind, digest, len(data))
}

func jsonList(words []string) []byte {
	text, _ := json.Marshal(words) // strings always encode
	return text
}
