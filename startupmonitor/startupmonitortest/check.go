package startupmonitortest

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/podrig/podrig/startupmonitor"
)

// ClearableStore is a store whose refusals can be lifted.
type ClearableStore interface {
	startupmonitor.Store
	Clear(ctx context.Context, revision int) error
}

// CheckAnyStore runs a script of installs, promotions and fallbacks against an empty
// store, and returns the first broken promise. install installs content that is made
// from name: equal for equal names, and otherwise different.
func CheckAnyStore(ctx context.Context, store ClearableStore, install func(name string) (revision int, err error)) error {
	c := &storeCheck{ctx: ctx, store: store, installContent: install}
	c.checkBasics()

	eight := c.install("h", 8)
	c.fallBack(eight, 7)
	first := c.live()
	again, err := store.FallBack(ctx, eight, "Reason", "a message")
	c.is("FallBack again", err, nil)
	c.equal("FallBack again", again, first)

	c.is("SetRecord", store.SetRecord(ctx, 8, startupmonitor.Record{Attempts: 3, Failed: true, Refused: true}), nil)
	nine := c.install("i", 9)
	c.is("Promote", store.Promote(ctx, nine), nil)
	refused, err := install("h")
	c.is("Install of refused content after a good revision", err, startupmonitor.ErrRefused)
	c.equal("the revision of refused content", refused, 8)
	c.equal("Live after a refusal", c.live(), nine)
	c.is("Clear", store.Clear(ctx, 8), nil)
	c.fallBack(c.install("h", 10), 9)

	c.is("SetRecord", store.SetRecord(ctx, 10, startupmonitor.Record{Attempts: 2, Failed: true}), nil)
	c.is("Promote", store.Promote(ctx, c.install("i", 11)), nil)
	c.install("h", 12)
	record, err := store.Record(ctx, 12)
	c.is("Record", err, nil)
	c.equal("the attempts of content that failed as an earlier revision", record.Attempts, 2)
	return c.err
}

func (c *storeCheck) checkBasics() {
	ctx, store := c.ctx, c.store
	c.equal("Live of an empty store", c.live(), startupmonitor.Live{})

	one := c.install("a", 1)
	c.equal("Live after a repeated install", c.install("a", 1), one)
	_, err := store.FallBack(ctx, one, "", "")
	c.is("FallBack from the first revision", err, startupmonitor.ErrNoFallback)

	c.install("b", 2)
	c.is("Promote of a replaced install", store.Promote(ctx, one), startupmonitor.ErrSuperseded)
	c.is("RemoveMonitor of a replaced install", store.RemoveMonitor(ctx, one), startupmonitor.ErrSuperseded)
	c.fallBack(c.live(), 1)
	c.fallBack(c.install("c", 3), 1) // 2 is known to have failed

	c.install("d", 4) // never judged
	five := c.install("e", 5)
	c.fallBack(five, 4) // so falling back to 1 did not make it good
	retry := c.install("e", 5)
	c.equal("a retry is a new install", retry.Install != five.Install && (retry.UID == "" || retry.UID != five.UID), true)
	_, err = store.FallBack(ctx, five, "", "")
	c.is("FallBack of the attempt before", err, startupmonitor.ErrSuperseded)
	c.is("Promote", store.Promote(ctx, retry), nil)
	c.is("Promote again", store.Promote(ctx, retry), nil)
	c.is("RemoveMonitor", store.RemoveMonitor(ctx, retry), nil)
	record, err := store.Record(ctx, 5)
	c.is("Record", err, nil)
	c.equal("Record after Promote", record, startupmonitor.Record{Install: retry.Install, Verdict: startupmonitor.OutcomePromoted})

	c.install("f", 6)
	seven := c.install("g", 7)
	verdict := startupmonitor.Record{Failed: true, Refused: true, Install: seven.Install, Verdict: startupmonitor.OutcomeFellBack}
	c.is("SetRecord", store.SetRecord(ctx, 7, verdict), nil)
	c.equal("Live after an install while a fallback is due", c.install("g", 7), seven)
	c.fallBack(seven, 5) // the good one, not the newest
	c.refuse("g", 7)

	seven = c.live()
	c.is("Promote", store.Promote(ctx, seven), nil)
	c.fallBack(seven, 5) // the good one before it, and not 6, which was never judged
}

type storeCheck struct {
	ctx            context.Context
	store          ClearableStore
	installContent func(name string) (int, error)
	err            error
}

func (c *storeCheck) expect(ok bool, what string, got, want any) {
	if !ok && c.err == nil {
		c.err = fmt.Errorf("startupmonitortest: %s: got %+v, want %+v", what, got, want)
	}
}

func (c *storeCheck) equal(what string, got, want any) {
	c.expect(reflect.DeepEqual(got, want), what, got, want)
}

func (c *storeCheck) is(what string, got, want error) {
	c.expect(errors.Is(got, want), what, got, want)
}

func (c *storeCheck) live() startupmonitor.Live {
	live, err := c.store.Live(c.ctx)
	c.is("Live", err, nil)
	return live
}

func (c *storeCheck) install(image string, want int) startupmonitor.Live {
	revision, err := c.installContent(image)
	c.is("Install", err, nil)
	c.equal("Install's revision", revision, want)
	live := c.live()
	c.equal("Live after Install", live, startupmonitor.Live{Revision: want, Install: live.Install, UID: live.UID, Version: live.Version})
	return live
}

func (c *storeCheck) fallBack(watched startupmonitor.Live, want int) {
	what := fmt.Sprintf("FallBack from revision %d", watched.Revision)
	target, err := c.store.FallbackTarget(c.ctx, watched.Revision)
	c.is("FallbackTarget", err, nil)
	c.equal("the target of "+what, target, want)
	live, err := c.store.FallBack(c.ctx, watched, "Reason", "a message")
	c.is(what, err, nil)
	c.equal(what, live, startupmonitor.Live{Revision: want, Install: live.Install, UID: live.UID, Version: live.Version, FallbackFor: watched.Revision, Reason: "Reason", Message: "a message"})
	c.equal("Live after "+what, c.live(), live)
}

func (c *storeCheck) refuse(image string, revision int) {
	record := startupmonitor.Record{
		Attempts: 3, Failed: true, Refused: true, Install: "x", Verdict: startupmonitor.OutcomeFellBack, Reason: "r", Message: "m",
		Spent: time.Minute, Timeline: []startupmonitor.Milestone{{Name: "started", At: time.Second}},
	}
	c.is("SetRecord", c.store.SetRecord(c.ctx, revision, record), nil)
	before := c.live()
	_, err := c.installContent(image)
	c.is("Install of a refused revision", err, startupmonitor.ErrRefused)
	c.equal("Live after a refusal", c.live(), before)

	c.is("Clear", c.store.Clear(c.ctx, revision), nil)
	got, err := c.store.Record(c.ctx, revision)
	c.is("Record", err, nil)
	record.Attempts = 0
	record.Refused = false
	c.equal("Record after Clear", got, record)
	c.install(image, revision)
}
