package sim

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/podrun"
	"github.com/podrig/podrig/startupmonitor/staticpod"
)

var (
	manifestRead       = newEvent("manifest read")
	replacedDuringRead = newEvent("manifest replaced in the middle of a read")
)

// manifest is decoded here, and not by the store's codec.
type manifest struct {
	Metadata struct {
		UID    string
		Labels map[string]string
	}
	Spec struct{ Containers []struct{ Image string } }
}

// parse returns the pod in data, if that is wholly a manifest that was installed.
func (ro *rollout) parse(data []byte) (pod, error) {
	var m manifest
	if err := json.Unmarshal(data, &m); err != nil {
		return pod{}, fmt.Errorf("%w in %q", err, data)
	}
	revision, _ := strconv.Atoi(m.Metadata.Labels[staticpod.RevisionLabel])
	image := ro.imageOf(revision)
	if c := m.Spec.Containers; m.Metadata.UID == "" || len(c) != 1 || c[0].Image != image {
		return pod{}, fmt.Errorf("revision %d was installed with the image %q, but reads %q", revision, image, data)
	}
	return pod{
		ID: pleg.PodID(m.Metadata.UID), Name: appName, Grace: 6 * time.Second, Sandbox: spec{Revision: revision},
		Containers: []podrun.Container[spec]{{Name: "main", Version: image}}, Admission: eviction.Pod{Source: eviction.SourceStatic},
	}, nil
}

// followManifest is the agent's file source. Virtual time stands still during a
// write, so the only way to overlap one is to be slow: it reads a part of the
// file, sleeps, and reads the rest.
func (ro *rollout) followManifest(ctx context.Context, d dice) {
	var uid pleg.PodID
	var last []byte
	for n := 0; ctx.Err() == nil; {
		data, err := ro.readSlowly(ctx, d)
		if errors.Is(err, fs.ErrNotExist) && last == nil {
			d.pause(ctx, time.Second)
			continue
		}
		if err == nil && last != nil && string(data) == string(last) {
			continue
		}
		var s pod
		if err == nil {
			s, err = ro.parse(data)
		}
		if err != nil {
			ro.run.Fail(tornManifest, "%v", err)
			d.pause(ctx, time.Second)
			continue
		}
		if s.ID == uid {
			ro.run.Fail(brokenPromise, "the manifest changed and kept its UID: %q", data)
		}
		// The UID is random, and a pod's ID chooses its faults.
		n++
		last, uid, s.ID = data, s.ID, pleg.PodID(fmt.Sprint(appName, "-", n))
		ro.run.Want(s)
		ro.followed.Store(int64(s.Sandbox.Revision))
	}
}

func (ro *rollout) livePath() string {
	return ro.layout.LivePath()
}

func (ro *rollout) readSlowly(ctx context.Context, d dice) ([]byte, error) {
	file, err := os.Open(ro.livePath())
	if err != nil {
		return nil, err
	}
	defer file.Close()
	writes := ro.writes.Load()
	head, err := io.ReadAll(io.LimitReader(file, 1+d.Int64N(200)))
	if err != nil {
		return nil, err
	}
	d.pause(context.Background(), 5*time.Second)
	tail, err := io.ReadAll(file)
	ro.run.count(manifestRead)
	ro.run.countIf(ctx.Err() == nil && ro.writes.Load() != writes, replacedDuringRead)
	return append(head, tail...), err
}

// checkFiles reads every manifest on disk, stored ones too, once nothing writes.
func (ro *rollout) checkFiles() {
	ro.run.ok(filepath.WalkDir(ro.run.dir, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case strings.HasPrefix(entry.Name(), "."), filepath.Dir(path) == ro.layout.ManifestsDir && path != ro.livePath():
			ro.run.Fail(recordLeft, "the file %s", path)
		case strings.HasSuffix(path, "-pod.yaml"), strings.HasSuffix(path, "-last-known-good"):
			if _, err := os.Stat(path); err != nil {
				ro.run.Fail(tornManifest, "%v", err)
			} else if data := must(os.ReadFile(path)); !json.Valid(data) {
				ro.run.Fail(tornManifest, "%s reads %q", path, data)
			}
		}
		return nil
	}))
}
