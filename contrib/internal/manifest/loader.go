package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/podrig/podrig/contrib/kube"
	"github.com/podrig/podrig/pleg"
)

// Folder is a folder of manifests. Its subfolders, dot-files and editors'
// backups are skipped.
type Folder struct {
	Path   string
	Static bool
}

// Set is what the folders ask for.
type Set struct {
	Pods     []Pod // static ones first
	Problems []Problem
}

// Problem is a file, or a folder, that could not be used.
type Problem struct {
	File  string `json:"file"`
	Cause string `json:"cause"`
}

// Loader reads folders, and remembers the last good pod of each file. It is not
// safe for concurrent use.
type Loader struct {
	// Logger, if set, is warned when Watch has to poll.
	Logger *slog.Logger

	folders []Folder
	check   func(*v1.Pod) error
	files   map[string]*file
	inUse   map[pleg.PodID]bool // the last Set's pods; nil before the first
	holding bool                // a file is missing, and its pod is not yet given up
}

type file struct {
	info   fs.FileInfo // as last read; nil forces a read
	pod    Pod         // the last good one, if any
	err    error
	active bool      // its pod was in the last Set
	missed time.Time // when a scan first did not find it
}

// NewLoader returns a Loader that also refuses the pods that check refuses.
func NewLoader(folders []Folder, check func(*v1.Pod) error) *Loader {
	return &Loader{folders: folders, check: check, files: map[string]*file{}}
}

// Remember tells the Loader of a pod that an earlier agent ran, so that the pod
// survives if its file is broken by now.
func (l *Loader) Remember(pod Pod) { l.files[pod.File] = &file{pod: pod, active: true} }

// Scan reads the files that changed, and returns the whole Set.
func (l *Loader) Scan() Set {
	var set Set
	began := time.Now()
	present := map[string]*file{}
	for _, folder := range l.folders {
		if err := l.scanFolder(folder, present); err != nil {
			set.Problems = append(set.Problems, Problem{folder.Path, err.Error()})
		}
	}
	l.holdMissing(present, began)
	l.files = present

	// Of two files that name one pod, a static one wins, then the one in use, even
	// under a new name.
	inUse := func(f *file) bool { return f.pod.Pod != nil && l.inUse[f.pod.ID()] }
	paths := slices.SortedFunc(maps.Keys(present), func(a, b string) int {
		fa, fb := present[a], present[b]
		return cmp.Or(trueFirst(fa.pod.Static, fb.pod.Static), trueFirst(fa.active, fb.active),
			trueFirst(inUse(fa), inUse(fb)), cmp.Compare(a, b))
	})
	l.inUse = make(map[pleg.PodID]bool, len(paths))
	definedIn := map[string]string{}
	for _, path := range paths {
		f := present[path]
		if f.err != nil {
			set.Problems = append(set.Problems, Problem{path, f.err.Error()})
		}
		if f.pod.Pod == nil {
			continue
		}
		name := f.pod.FullName()
		winner, taken := definedIn[name]
		if f.active = !taken; taken {
			set.Problems = append(set.Problems, Problem{path, fmt.Sprintf("pod %s is already defined in %s", name, winner)})
			continue
		}
		definedIn[name], l.inUse[f.pod.ID()] = path, true
		set.Pods = append(set.Pods, f.pod)
	}
	return set
}

// How long a pod outlasts its file: a scan that races a rename can miss both names,
// and an editor may move the file to its backup before it writes a new one.
const (
	renameHold = 5 * time.Millisecond
	editorHold = time.Second
)

// holdMissing adds to present the files that have only just gone, unless another
// file defines their pod.
func (l *Loader) holdMissing(present map[string]*file, began time.Time) {
	defined := make(map[string]bool, len(present))
	for _, f := range present {
		if f.missed = (time.Time{}); f.pod.Pod != nil {
			defined[f.pod.FullName()] = true
		}
	}
	l.holding = false
	for path, f := range l.files {
		if present[path] != nil || !f.active || !l.inUse[f.pod.ID()] || defined[f.pod.FullName()] {
			continue
		}
		hold := renameHold
		if _, err := os.Lstat(path + "~"); err == nil {
			hold = editorHold
		}
		if f.missed.IsZero() {
			f.missed = time.Now()
		} else if began.Sub(f.missed) >= hold {
			continue
		}
		present[path], l.holding = f, true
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

func (l *Loader) scanFolder(folder Folder, present map[string]*file) error {
	entries, err := os.ReadDir(folder.Path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		// A folder that cannot be read says nothing about its pods.
		for path, f := range l.files {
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
		f := cmp.Or(l.files[path], &file{})
		info, err := os.Stat(path)
		switch {
		case errors.Is(err, fs.ErrNotExist) && entry.Type()&fs.ModeSymlink == 0, err == nil && info.IsDir():
			continue
		case err != nil:
			f.info, f.err = nil, err
		case !unchanged(f.info, info):
			l.load(f, path, info, folder.Static)
		}
		present[path] = f
	}
	return err
}

func unchanged(a, b fs.FileInfo) bool {
	return a != nil && os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}

func (l *Loader) load(f *file, path string, info fs.FileInfo, static bool) {
	data, err := read(path, info)
	if err != nil {
		f.info, f.err = nil, err
		return
	}
	pod, err := Parse(data, static)
	if err == nil {
		err = l.check(pod.Pod)
	}
	if f.info, f.err = info, err; err != nil {
		return
	}
	if f.pod.Pod != nil && f.pod.FullName() != pod.FullName() {
		f.active = false // it has no claim to its new name
	}
	pod.File = path
	f.pod = pod
}

func read(path string, info fs.FileInfo) ([]byte, error) {
	if !info.Mode().IsRegular() {
		return nil, errors.New("not a regular file") // opening a pipe would block
	}
	if info.Size() > kube.MaxManifestSize {
		return nil, fmt.Errorf("%d bytes is over the limit of %d MiB", info.Size(), kube.MaxManifestSize>>20)
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, kube.MaxManifestSize+1))
}
