package planted

// A test is a package, and its test that has to fail. None has a check that was written for a bug.
type test struct{ pkg, name string }

var (
	onPodrun = test{"./pleg/podrun/podruntest", "TestPodrun"}
	byHand   = test{"./examples/miniagent", "TestAgent"}
	inSim    = test{"./internal/sim", "TestNode"}
)

var bugs = []struct {
	name   string
	change change
	test   test
}{
	// These six were chosen before the rules were designed.
	{"record-dropped-early", last, onPodrun},
	{"grace-cut-short", swap("max", "min"), onPodrun},
	{"finished-not-resent", skip, onPodrun},
	{"static-evicted", zero, byHand},
	{"change-ignored", zero, byHand},
	{"failed-removal-ignored", skip, byHand},

	{"second-start-after-restart", skip, onPodrun},
	{"status-lost-on-timeout", skip, onPodrun},
	{"missing-timeout", zero, onPodrun},
	{"stale-read", zero, byHand},
	{"leaked-orphan", skip, byHand},
	{"repeated-job", skip, byHand},

	// These are in the packages below podrun, and show that the rules of internal/sim can fail.
	{"list-vouches-for-all", always, inSim},
	{"volumes-not-restored", skip, inSim},
	{"doubt-holds-nothing", zero, inSim},
	{"drain-ignores-work", skip, inSim},
	{"written-in-place", before("return os.WriteFile(path, data, perm)"), inSim},
	{"shutdown-admits", skip, inSim},
	{"name-kept", skip, inSim},
	{"not-adopted", skip, inSim},
	{"flush-returns-early", always, inSim},
	{"change-in-send-dropped", always, inSim},
	{"failed-key-dropped", skip, inSim},
	{"fresh-as-of-its-end", before("began = l.cache.Begin()"), inSim},
	{"name-not-awaited", skip, inSim},
	{"name-not-held", skip, inSim},
	{"watch-outlives-run", before("go g.watch(context.WithoutCancel(ctx), w)"), inSim},
	{"list-misses-a-loss", skip, inSim},
}
