package manifest

import (
	"context"
	"fmt"
	"time"

	"github.com/fsnotify/fsnotify"
)

const (
	// settle lets a save that takes several steps finish before it is read.
	settle = 3 * time.Millisecond
	// rescan catches what events miss: a link's target, a replaced folder.
	rescan = 2 * time.Second
)

// Watch calls apply with the Set now, after each change and every few seconds,
// until ctx ends.
func (l *Loader) Watch(ctx context.Context, apply func(Set)) error {
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return fmt.Errorf("watching manifests: %w", err)
	}
	defer watcher.Close()
	for _, folder := range l.folders {
		if err := watcher.Add(folder.Path); err != nil {
			return fmt.Errorf("watching %s: %w", folder.Path, err)
		}
	}
	ticker := time.NewTicker(rescan)
	defer ticker.Stop()

	apply(l.Scan())
	var settled <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-settled:
			settled = nil
			if apply(l.Scan()); l.holding {
				settled = time.After(renameHold)
			}
			continue
		case event := <-watcher.Events:
			// Two writes can share a size and a modification time.
			if f := l.files[event.Name]; f != nil {
				f.info = nil
			}
		case <-watcher.Errors: // events were lost
			for _, f := range l.files {
				f.info = nil
			}
		case <-ticker.C:
			for _, folder := range l.folders {
				_ = watcher.Add(folder.Path) // Scan reports a missing folder
			}
		}
		if settled == nil {
			settled = time.After(settle)
		}
	}
}
