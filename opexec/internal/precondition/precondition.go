// Package precondition gives the reconciler the last word on a call that it has
// asked of an attacher.
//
// Only the attacher knows the instant at which a call goes to the driver. Whatever
// the reconciler checked before that could have changed since. The check travels in
// the call's context, so that it is no part of package attach's API.
package precondition

import "context"

// Func reports whether the call may go to the driver. held says whether the
// attachment is held. It runs under the attacher's mutex, so it must not block.
type Func func(held bool) bool

type key struct{}

// With returns a context for one call of Attach or Detach.
func With(ctx context.Context, f Func) context.Context { return context.WithValue(ctx, key{}, f) }

// Take returns ctx's precondition, or nil. The context that it returns has none,
// since the driver may itself be an attacher.
func Take(ctx context.Context) (context.Context, Func) {
	f, _ := ctx.Value(key{}).(Func)
	if f == nil {
		return ctx, nil
	}
	return With(ctx, nil), f
}
