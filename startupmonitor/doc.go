// Package startupmonitor watches a new revision of a static pod, a binary or a
// configuration, and promotes it or falls back to the last good one.
//
// A [Monitor] polls a [Checker] and acts through a [Store]. Package staticpod is
// the Store for a kubelet's manifests, package linkstore is the one for a file or
// folder behind a symbolic link, and package startupmonitortest has fakes.
//
// # The deadline
//
// Times count from the start of an attempt. The deadline is
//
//	min(MaxTimeout, max(Timeout, last progress + Extension))
//
// Progress is a name in [Status.Progress] that the attempt has not seen before,
// so a crash loop gains nothing by its second round. The checker is asked once
// more at the deadline, unless the deadline has just cut a check short.
//
// A revision is promoted when every check over the stability window has named
// it and found it ready. A window that is open at the deadline may finish; if
// it breaks, no other opens. A check that fails, panics or times out is not
// ready. One check runs at a time. If it ignores its context, the monitor falls
// back on time all the same, waits one more CheckTimeout, and returns without it.
//
// # When the checker cannot see
//
// A check that fails, panics or times out is also blind: it tells nothing about
// the revision. [Result.Blind] marks a fallback that was decided on such a check.
// Blind time counts towards the deadline, because the revision may be what broke
// the view. [Config.BlindGrace] leaves a limited amount of it out. A monitor that
// restarts gets that amount anew, unless the last check before the restart was blind.
//
// # Attempts and restarts
//
// Each install of a revision is one attempt, and is counted in the store before
// the first check. Each retry gets a longer timeout. When the last attempt of
// the budget fails, the revision is refused until it is cleared in the store.
//
// The time spent and the progress seen are saved after each check, and the
// verdict before it is acted on. A monitor that restarts carries on from there,
// with a new stability window. Time with no monitor running does not count. No
// time of day is stored and a running monitor reads the monotonic clock, so a
// step of the wall clock changes nothing. A failed save is reported, and the
// watch goes on. A promotion or fallback that fails is tried again for
// [Config.StoreRetryTimeout].
//
// # Races
//
// A newer install wins, even one of the same revision: the store compares the
// live manifest under the installer's lock before each change, and the watch
// ends as [OutcomeSuperseded]. Every other outcome removes the monitor's own
// manifest. A cancelled context wins over the deadline.
//
// The monitor does not wait for the revision that it fell back to, and does not
// watch a revision after promoting it.
package startupmonitor
