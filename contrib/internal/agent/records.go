//go:build unix

package agent

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/podrig/podrig/contrib/internal/manifest"
	"github.com/podrig/podrig/pleg"
)

// The records in a pod's folder, which are for the next agent.
const (
	podRecord      = "pod.json"    // the manifest, saved before anything is started
	verdictsRecord = "probes.json" // what the probes last said, if the pod has any
	finalRecord    = "final.json"  // how the pod ended, once its containers have been reclaimed
)

func (d *StateDir) save(pod manifest.Pod) error {
	if err := os.MkdirAll(d.logs(pod.ID()), 0o700); err != nil {
		return err
	}
	return writeRecord(d.pod(pod.ID()), podRecord, pod)
}

// load returns a saved pod, or nil. With a pod, the error is about its other records.
func (d *StateDir) load(id pleg.PodID) (*pod, error) {
	m, err := readRecord[manifest.Pod](d.pod(id), podRecord)
	if err != nil {
		return nil, err
	}
	if m.Pod == nil || m.ID() != id {
		return nil, fmt.Errorf("%s does not hold the pod of its folder", filepath.Join(d.pod(id), podRecord))
	}
	p := newPod(m)
	p.savedFile = m.File

	var errs [2]error
	p.restored, errs[0] = readRecord[verdicts](d.pod(id), verdictsRecord)
	p.notes.final, errs[1] = readRecord[*observed](d.pod(id), finalRecord)
	for _, unread := range errs {
		if !errors.Is(unread, fs.ErrNotExist) {
			err = errors.Join(err, unread)
		}
	}
	return p, err
}

func writeRecord[T any](dir, name string, record T) error {
	data, err := json.Marshal(record)
	if err != nil {
		return err
	}
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path+".new", data, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

func readRecord[T any](dir, name string) (T, error) {
	var record, none T
	path := filepath.Join(dir, name)
	data, err := os.ReadFile(path)
	if err != nil {
		return none, err
	}
	if err := json.Unmarshal(data, &record); err != nil {
		return none, fmt.Errorf("%s: %w", path, err)
	}
	return record, nil
}
