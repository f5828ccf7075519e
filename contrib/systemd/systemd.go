// Package systemd tells systemd how an agent is, for a unit with Type=notify and
// WatchdogSec=. Outside such a unit it does nothing, so call it always:
//
//	go systemd.Notify(ctx, pods.Healthy, logger)
//
// The unit counts as started once the agent is healthy. The watchdog is fed only while the
// agent stays healthy, so systemd restarts one that has stopped making progress.
//
// For a whole unit, see [nodeagent's].
//
// [nodeagent's]: https://github.com/podrig/podrig/blob/main/contrib/cmd/nodeagent/nodeagent.service
package systemd

import (
	"context"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/podrig/podrig/internal/bounded"
	"github.com/podrig/podrig/internal/conf"
)

// startPeriod is how often an agent is asked until it is first healthy.
const startPeriod = 50 * time.Millisecond

// Notify reports to systemd until ctx ends, and then that the agent is stopping.
//
// healthy is a method such as the Healthy of a podrun.Runner or a pleg.Generator. It is
// called four times in each WatchdogSec=, and systemctl status shows its error. logger, which
// may be nil, is told when systemd cannot be reached.
func Notify(ctx context.Context, healthy func() error, logger *slog.Logger) {
	if os.Getenv("NOTIFY_SOCKET") == "" {
		return
	}
	logger = conf.Logger(logger)
	failing := false
	send := func(states ...string) bool {
		_, err := daemon.SdNotify(false, strings.Join(states, "\n"))
		if err != nil && !failing {
			logger.Warn("cannot notify systemd", "err", err)
		}
		failing = err != nil
		return !failing
	}
	defer send(daemon.SdNotifyStopping)

	timeout, err := daemon.SdWatchdogEnabled(false)
	if err != nil {
		logger.Warn("cannot feed systemd's watchdog", "err", err)
	}
	for ready := false; ; {
		if err := healthy(); err != nil {
			// A second line would be a command to systemd.
			send("STATUS=" + strings.Join(strings.Fields(bounded.Text(err.Error(), 1<<10)), " "))
		} else if ready {
			send(daemon.SdNotifyWatchdog, "STATUS=")
		} else {
			ready = send(daemon.SdNotifyReady, "STATUS=")
		}

		var next <-chan time.Time
		if !ready {
			next = time.After(startPeriod)
		} else if timeout > 0 {
			next = time.After(timeout / 4)
		}
		select {
		case <-next:
		case <-ctx.Done():
			return
		}
	}
}
