package manifests

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/podrig/podrig/contrib/kube"
	"github.com/podrig/podrig/internal/bounded"
)

// pause is the longest break that a writer may take between two steps of one change.
const pause = time.Second

var errOpen = errors.New("it is still open for writing")

type file struct {
	pod    Pod // the last good one, if any
	err    error
	active bool // its pod was in the last Set

	info    fs.FileInfo // as last seen
	changed time.Time   // when info was first seen
	read    bool        // pod or err is that of info
	renamed bool        // it arrived whole, and has not been written since
	missed  time.Time   // when a scan first did not find it
}

// scan reads the files that changed, and returns the whole Set.
func (w *Watcher) scan() Set {
	var set Set
	present := map[string]*file{}
	w.unsettled = false
	for _, folder := range w.folders {
		if err := w.scanFolder(folder, present); err != nil {
			set.Problems = append(set.Problems, Problem{folder.Path, err.Error()})
		}
	}
	w.holdMissing(present)
	w.files = present

	// Of two files that name one pod, a static one wins, then the one in use, even
	// under a new name.
	inUse := func(f *file) bool { return f.pod.Pod != nil && w.inUse[f.pod.UID] }
	paths := slices.SortedFunc(maps.Keys(present), func(a, b string) int {
		fa, fb := present[a], present[b]
		return cmp.Or(trueFirst(fa.pod.Static, fb.pod.Static), trueFirst(fa.active, fb.active),
			trueFirst(inUse(fa), inUse(fb)), cmp.Compare(a, b))
	})
	w.inUse = make(map[types.UID]bool, len(paths))
	definedIn := map[string]string{}
	for _, path := range paths {
		f := present[path]
		if f.err != nil {
			set.Problems = append(set.Problems, Problem{path, f.err.Error()})
		}
		if f.pod.Pod == nil {
			continue
		}
		name := f.pod.fullName()
		winner, taken := definedIn[name]
		if f.active = !taken; taken {
			set.Problems = append(set.Problems, Problem{path, fmt.Sprintf("pod %s is already defined in %s", name, winner)})
			continue
		}
		definedIn[name], w.inUse[f.pod.UID] = path, true
		set.Pods = append(set.Pods, f.pod)
	}
	slices.SortFunc(set.Problems, func(a, b Problem) int { return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Cause, b.Cause)) })
	return set
}

// holdMissing adds to present the files that have only just gone, unless another
// file defines their pod.
func (w *Watcher) holdMissing(present map[string]*file) {
	defined := make(map[string]bool, len(present))
	for _, f := range present {
		f.missed = time.Time{}
		if f.pod.Pod != nil {
			defined[f.pod.fullName()] = true
		}
	}
	hold := pause
	if w.unsettled {
		hold = 3 * pause // the file that is being written may define the pod
	}
	for path, f := range w.files {
		if present[path] != nil || !f.active || defined[f.pod.fullName()] {
			continue
		}
		if f.missed.IsZero() {
			f.missed = time.Now()
		}
		if time.Since(f.missed) < hold {
			present[path], w.unsettled = f, true
		}
	}
}

func skipped(name string) bool {
	return strings.HasPrefix(name, ".") || strings.HasSuffix(name, "~") ||
		strings.HasPrefix(name, "#") && strings.HasSuffix(name, "#")
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

func (w *Watcher) scanFolder(folder Folder, present map[string]*file) error {
	entries, err := os.ReadDir(folder.Path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		// A folder that cannot be read says nothing about its pods.
		for path, f := range w.files {
			if filepath.Dir(path) == folder.Path {
				present[path] = f
			}
		}
		return err
	}
	for _, entry := range entries {
		if skipped(entry.Name()) {
			continue
		}
		path := filepath.Join(folder.Path, entry.Name())
		f := cmp.Or(w.files[path], &file{})
		info, err := os.Stat(path)
		switch {
		case errors.Is(err, fs.ErrNotExist) && entry.Type()&fs.ModeSymlink == 0, err == nil && info.IsDir():
			continue
		case err != nil:
			f.info, f.err = nil, err
		case !info.Mode().IsRegular():
			f.info, f.err = nil, errors.New("not a regular file") // opening a pipe would block
		default:
			w.refresh(f, path, info, folder.Static)
		}
		present[path] = f
	}
	return err
}

// refresh reads a file that has changed, unless its writer may have more to write.
func (w *Watcher) refresh(f *file, path string, info fs.FileInfo, static bool) {
	if f.info == nil || !os.SameFile(f.info, info) || f.info.Size() != info.Size() || !f.info.ModTime().Equal(info.ModTime()) {
		f.info, f.changed, f.read = info, time.Now(), false
	}
	if f.read {
		return
	}
	// The time of the file itself may be in the future.
	rested := time.Since(info.ModTime()) >= pause || time.Since(f.changed) >= pause
	if arrivedWhole := f.renamed && info.Size() > 0; !arrivedWhole && !rested {
		w.unsettled = true
		return
	}
	data, err := readClosed(path)
	if errors.Is(err, errOpen) && time.Since(f.changed) < pause {
		w.unsettled = true
		return
	}
	if f.err = err; err != nil {
		return
	}
	if int64(len(data)) != info.Size() { // it has changed since the stat
		f.renamed, w.unsettled = false, true
		return
	}
	f.read, f.renamed = true, false
	pod := Pod{File: path, Static: static}
	if pod.Pod, f.err = w.parse(data, static); f.err != nil {
		return
	}
	if f.pod.Pod != nil && f.pod.fullName() != pod.fullName() {
		f.active = false // it has no claim to its new name
	}
	f.pod = pod
}

// readClosed reads a file that nothing has open for writing.
func readClosed(path string) ([]byte, error) {
	data, err := bounded.ReadFile(path, kube.MaxManifestSize)
	if err == nil && openForWriting(path) {
		return nil, errOpen
	}
	return data, err
}
