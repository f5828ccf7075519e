package startupmonitor

import "flag"

// AddFlags binds c to fs, with c's values as the defaults. A flag that
// library-go's monitor has keeps its name there; those for the folders are bound
// by staticpod.Layout.
func (c *Config) AddFlags(fs *flag.FlagSet) {
	fs.IntVar(&c.Revision, "revision", c.Revision, "the `number` of the revision to watch (default: the one installed last)")
	fs.StringVar((*string)(&c.Topology), "topology", string(c.Topology), "the control plane's `shape`: HighlyAvailable (default), or SingleReplica for a single node")
	fs.DurationVar(&c.Timeout, "fallback-timeout-duration", c.Timeout, "how long a first attempt may take with no progress (default 300s; 600s for SingleReplica)")
	fs.DurationVar(&c.Extension, "extension", c.Extension, "how long an attempt may go on after its last progress (default: its timeout)")
	fs.BoolVar(&c.NoExtension, "no-extension", c.NoExtension, "fix the deadline at the timeout, whatever the progress")
	fs.DurationVar(&c.MaxTimeout, "max-timeout", c.MaxTimeout, "the cap on an attempt's deadline (default: three times its timeout)")
	fs.DurationVar(&c.RetryIncrement, "retry-increment", c.RetryIncrement, "what each retry adds to the timeout (default: the timeout)")
	fs.IntVar(&c.MaxAttempts, "max-attempts", c.MaxAttempts, "the `number` of attempts after which a revision is refused (default 3)")
	fs.IntVar(&c.MaxStarts, "max-starts", c.MaxStarts, "the `number` of times that a watch may be cut off before its revision fails (default 3)")
	fs.DurationVar(&c.StabilityWindow, "stability-window", c.StabilityWindow, "how long readiness has to hold (default 10s)")
	fs.BoolVar(&c.NoStabilityWindow, "no-stability-window", c.NoStabilityWindow, "promote on the first ready answer")
	fs.DurationVar(&c.PollPeriod, "poll-period", c.PollPeriod, "the pause between checks (default 1s)")
	fs.DurationVar(&c.CheckTimeout, "check-timeout", c.CheckTimeout, "the limit on one check (default 10s)")
	fs.BoolVar(&c.ReportOnly, "report-only", c.ReportOnly, "watch and report, but neither promote nor fall back")
	fs.DurationVar(&c.BlindGrace, "blind-grace", c.BlindGrace, "how much of the time in which checks fail does not count (default: it all counts)")
	fs.DurationVar(&c.StoreRetryTimeout, "store-retry-timeout", c.StoreRetryTimeout, "how long a promotion or fallback that fails is tried again (default 1m)")
}

// Args renders the fields that are set as the arguments that [Config.AddFlags]
// reads back, each as --name=value, sorted by name.
func (c Config) Args() []string {
	var bound Config
	fs := flag.NewFlagSet("", flag.ContinueOnError)
	bound.AddFlags(fs)
	bound = c // the flags now show c's values, over zero defaults
	var args []string
	fs.VisitAll(func(f *flag.Flag) {
		if value := f.Value.String(); value != f.DefValue {
			args = append(args, "--"+f.Name+"="+value)
		}
	})
	return args
}
