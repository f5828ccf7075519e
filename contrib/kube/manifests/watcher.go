package manifests

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/fsnotify/fsnotify"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podrig/podrig/internal/atomicfile"
	"github.com/podrig/podrig/internal/bounded"
	"github.com/podrig/podrig/internal/conf"
)

// Folder is a folder of manifests.
type Folder struct {
	Path   string
	Static bool // its pods are never evicted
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

// Config configures a Watcher.
type Config struct {
	// Check refuses a pod that cannot run here, so that its file keeps its last good one.
	Check func(*v1.Pod) error
	// Logger is told of each Problem once.
	Logger *slog.Logger
}

// Watcher follows folders of manifests.
type Watcher struct {
	memory  string
	folders []Folder
	cfg     Config

	files     map[string]*file
	inUse     map[types.UID]bool // the last Set's pods
	unsettled bool               // the last scan found a change that may not be over

	upToDate atomic.Pointer[time.Time] // when apply was last known to have the latest Set
}

// maxMemorySize is some thousand times what a node's pods come to.
const maxMemorySize = 256 << 20

// New returns a Watcher of folders that exist. It keeps each file's last good pod in the
// file memory, as a JSON list of [Pod]. That file's folder has to exist too.
func New(memory string, folders []Folder, cfg Config) (*Watcher, error) {
	cfg.Logger = conf.Logger(cfg.Logger)
	w := &Watcher{memory: memory, cfg: cfg, files: map[string]*file{}, inUse: map[types.UID]bool{}}
	for _, folder := range folders {
		path, err := filepath.Abs(folder.Path)
		if err == nil {
			_, err = os.ReadDir(path)
		}
		if err != nil {
			return nil, fmt.Errorf("manifests: %w", err)
		}
		w.folders = append(w.folders, Folder{path, folder.Static})
	}
	var pods []Pod
	data, err := bounded.ReadFile(memory, maxMemorySize)
	if err == nil {
		err = json.Unmarshal(data, &pods)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("manifests: %s holds the last good pods; remove it to go on without them: %w", memory, err)
	}
	for _, pod := range pods {
		if pod.Pod != nil {
			w.files[pod.File], w.inUse[pod.UID] = &file{pod: pod, active: true}, true
		}
	}
	return w, nil
}

const (
	// settle is how long the folders must be quiet before they are read, so that the
	// events of one change can arrive.
	settle = time.Millisecond
	// recheck is the time between scans while a change may not be over.
	recheck = 50 * time.Millisecond
	// rescan catches what events miss: a link's target, a replaced folder, or one
	// that is never quiet.
	rescan = 2 * time.Second
	// poll takes the place of rescan while a folder gives no events.
	poll = 500 * time.Millisecond
)

// Run calls apply with the first Set, and again after each change, until ctx ends. A folder
// that cannot be watched, as when inotify's limit is used up, is polled until it can.
func (w *Watcher) Run(ctx context.Context, apply func(Set)) error {
	n := notifier{logger: w.cfg.Logger}
	defer n.close()
	var last *Set
	for began := time.Now(); ctx.Err() == nil; w.wait(ctx, &n) {
		n.watch(w.folders)
		set := w.scan()
		// A pod that the first Set leaves out is ended, so that Set waits for fresh files.
		if last == nil && w.unsettled && time.Since(began) < 3*pause {
			continue
		}
		if last == nil || !slices.Equal(set.Pods, last.Pods) || !slices.Equal(set.Problems, last.Problems) {
			w.report(set.Problems, last)
			apply(set)
			w.save(set.Pods)
			last = &set
		}
		w.upToDate.Store(new(time.Now()))
	}
	return nil
}

// unhealthyAfter is as long as package pleg gives a runtime.
const unhealthyAfter = 3 * time.Minute

// Healthy returns an error until the first Set has been applied, and once Run has been stuck
// for 3 minutes, in reading a folder or in apply. It may be called during Run.
func (w *Watcher) Healthy() error {
	last := w.upToDate.Load()
	if last == nil {
		return errors.New("manifests: the folders have not been read yet")
	}
	if age := time.Since(*last); age > unhealthyAfter {
		return fmt.Errorf("manifests: the folders have not been read for %v", age.Round(time.Second))
	}
	return nil
}

// wait returns when the next scan is due.
func (w *Watcher) wait(ctx context.Context, n *notifier) {
	period := rescan
	if w.unsettled {
		period = recheck
	} else if n.polling {
		period = poll
	}
	due := time.After(period)
	var settled <-chan time.Time
	for {
		select {
		case event := <-n.events:
			w.note(event)
			settled = time.After(settle)
			continue
		case <-n.errors: // events were lost
			for _, f := range w.files {
				f.info, f.renamed = nil, false
			}
		case <-ctx.Done():
		case <-due:
		case <-settled:
		}
		return
	}
}

// note tells a rename into place, which is a Create alone, from a write.
func (w *Watcher) note(event fsnotify.Event) {
	if !event.Has(fsnotify.Create | fsnotify.Write) {
		return
	}
	f := w.files[event.Name]
	if f == nil {
		f = &file{}
		w.files[event.Name] = f
	}
	f.info = nil // two writes can share a size and a modification time
	f.renamed = !event.Has(fsnotify.Write)
}

func (w *Watcher) report(problems []Problem, last *Set) {
	for _, problem := range problems {
		if last == nil || !slices.Contains(last.Problems, problem) {
			w.cfg.Logger.Error("manifest not used", "file", problem.File, "err", problem.Cause)
		}
	}
}

func (w *Watcher) save(pods []Pod) {
	data, err := json.Marshal(pods)
	if err == nil {
		err = atomicfile.Write(w.memory, data, 0o600)
	}
	if err != nil {
		w.cfg.Logger.Warn("cannot save the last good manifests", "err", err)
	}
}
