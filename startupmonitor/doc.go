// Package startupmonitor makes an upgrade safe to leave alone. It watches a new revision
// of a static pod, a binary or a configuration. If the revision works it is promoted to
// the last known good one, and if not, the last known good one is put back. If there is none
// yet, the failed revision stays live, and the outcome is [OutcomeNoFallback].
//
// Install the revision in a [Store], and run a [Monitor] with a [Checker] that says how
// the revision is doing:
//
//	revision, err := store.Install(ctx, manifest)
//	monitor, err := startupmonitor.New(store, checker, startupmonitor.Config{Revision: revision})
//	result, err := monitor.Run(ctx) // result.Outcome is Promoted, FellBack, ...
//
// Package staticpod is the Store for a kubelet's manifests, and package linkstore is the
// one for a file or folder. [NewHTTPChecker] and [NewHTTPVersionChecker] ask a server,
// contrib's kube.PodsChecker asks a kubelet, and [All] combines checkers. Package
// startupmonitortest has fakes.
//
// With [Config.ReportOnly] the monitor only says what it would have done. Install still
// makes the revision live, so a bad one stays live. [Config.AddFlags] binds the settings to flags.
//
// # When a revision is promoted
//
// A revision is promoted once every check for 10 seconds has found it ready. Each answer
// has to name the revision, so an old process that still answers cannot promote a new one.
//
// # When it fails
//
// A revision fails when a check says that it is hopeless, or when it is not ready by its
// deadline. If it is ready at the deadline, it gets the rest of its 10 seconds.
//
// The deadline is 5 minutes after the start. A slow start that makes progress gets more
// time, up to 15 minutes. [Config.Topology] doubles both for a single node.
//
//	deadline = min(MaxTimeout, max(Timeout, last progress + Extension))
//
// Progress is a name in [Status.Progress] that has not been seen before, so a crash loop
// gains no time by its second round.
//
// A check that returns an error, panics or times out counts as not ready, because the
// revision may be what broke it. [Result.Blind] means that the last check ended that way.
// [Config.BlindGrace] is how much time spent in such errors does not count towards the deadline.
//
// # Retries
//
// Installing failed content again is a retry, and gets a longer timeout. After three
// failures the store refuses that content until you call its Clear.
//
// # Crashes and races
//
// The monitor saves its state after each check, and its verdict before it acts. After a
// crash, another Run carries on from there. Time with no monitor running does not count,
// and a step of the wall clock changes nothing. If the state cannot be saved, the monitor
// reports that, and still falls back when it has to.
//
// A program may watch its own upgrade. If a monitor is killed three times before its
// verdict, for any reason, its fourth Run falls back.
//
// A newer install always wins: the watch of the older one changes nothing, and ends as
// [OutcomeSuperseded]. Cancelling Run leaves the revision live and undecided.
//
// The monitor's job ends with its verdict. It does not go on watching a revision that it
// has promoted, and does not wait for the one that it has put back.
package startupmonitor
