package manifests

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"

	"github.com/fsnotify/fsnotify"
)

// notifier gives the events of as many folders as the system lets it watch.
type notifier struct {
	watcher *fsnotify.Watcher // nil, as the channels are, until one could be made
	events  <-chan fsnotify.Event
	errors  <-chan error
	polling bool // some folder gives no events
	logger  *slog.Logger
}

// watch adds the folders, again if need be.
func (n *notifier) watch(folders []Folder) {
	var unwatched error
	for _, folder := range folders {
		// A scan reports a folder that cannot be read.
		if err := n.add(folder.Path); err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
			unwatched = fmt.Errorf("watching %s: %w", folder.Path, err)
		}
	}
	if unwatched != nil && !n.polling {
		n.logger.Warn("cannot watch manifests, so polling them; on Linux, raise the sysctls fs.inotify.max_user_*",
			"period", poll, "err", unwatched)
	}
	n.polling = unwatched != nil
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

func (n *notifier) close() {
	if n.watcher != nil {
		n.watcher.Close()
	}
}
