package manifest

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/podrig/podrig/internal/conf"
)

const (
	// settle is how long the folders must be quiet before they are read, so that a
	// save that takes several steps can finish.
	settle = time.Millisecond
	// rescan catches what events miss: a link's target, a replaced folder, or one
	// that is never quiet.
	rescan = 2 * time.Second
	// poll takes the place of rescan while a folder gives no events.
	poll = 500 * time.Millisecond
)

// Watch calls apply with the Set now, after each change and every few seconds,
// until ctx ends. A folder that cannot be watched, as when inotify's limit is used
// up, is polled until it can, with a warning to l.Logger.
func (l *Loader) Watch(ctx context.Context, apply func(Set)) error {
	n := notifier{logger: conf.Logger(l.Logger)}
	defer n.close()
	if err := n.watch(l.folders); err != nil {
		return err
	}

	apply(l.Scan())
	tick := time.After(n.period())
	var settled <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return nil
		case event := <-n.events:
			// Two writes can share a size and a modification time.
			if f := l.files[event.Name]; f != nil {
				f.info = nil
			}
			settled = time.After(settle)
			continue
		case <-n.errors: // events were lost
			for _, f := range l.files {
				f.info = nil
			}
		case <-tick:
			if n.polling {
				l.distrustRecent()
			}
			_ = n.watch(l.folders) // Scan reports a missing folder
			tick = time.After(n.period())
		case <-settled:
		}
		apply(l.Scan())
		settled = nil
		if l.holding {
			settled = time.After(renameHold)
		}
	}
}

// distrustRecent has the files that were just written read again. With no events, a
// second write of the same size in the same instant would otherwise go unseen.
func (l *Loader) distrustRecent() {
	for _, f := range l.files {
		if f.info != nil && time.Since(f.info.ModTime()).Abs() < rescan {
			f.info = nil
		}
	}
}

// notifier gives the events of as many folders as the system lets it watch.
type notifier struct {
	watcher *fsnotify.Watcher // nil, as the channels are, until one could be made
	events  <-chan fsnotify.Event
	errors  <-chan error
	polling bool // some folder gives no events
	logger  *slog.Logger
}

// watch adds the folders, again if need be. It returns an error only for those that
// could not be polled either.
func (n *notifier) watch(folders []Folder) error {
	var unreadable, unwatched error
	for _, folder := range folders {
		err := n.add(folder.Path)
		switch {
		case errors.Is(err, fs.ErrNotExist), errors.Is(err, fs.ErrPermission):
			unreadable = errors.Join(unreadable, fmt.Errorf("watching %s: %w", folder.Path, err))
		case err != nil:
			unwatched = fmt.Errorf("watching %s: %w", folder.Path, err)
		}
	}
	if unwatched != nil && !n.polling {
		n.logger.Warn("cannot watch manifests, so polling them; on Linux, raise the sysctls fs.inotify.max_user_*",
			"period", poll, "err", unwatched)
	}
	n.polling = unwatched != nil
	return unreadable
}

func (n *notifier) add(path string) error {
	if n.watcher == nil {
		watcher, err := fsnotify.NewWatcher()
		if err != nil {
			return err
		}
		n.watcher, n.events, n.errors = watcher, watcher.Events, watcher.Errors
	}
	return n.watcher.Add(path)
}

func (n *notifier) period() time.Duration {
	if n.polling {
		return poll
	}
	return rescan
}

func (n *notifier) close() {
	if n.watcher != nil {
		n.watcher.Close()
	}
}
