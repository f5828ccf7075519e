// Package outbox delivers the latest value of each key to something remote, such
// as the statuses of pods to a control plane.
//
// [Outbox.Put] and [Outbox.Delete] never block. A newer change replaces one that
// has not been sent, so memory grows with the keys that are undelivered and not with
// the changes. The sends of one key never overlap, and never go back to an older
// value. Keys are not ordered among each other. A failed send is repeated for as long
// as it takes, so the peer has to accept a change twice. Nothing is kept on disk.
//
// # A failing key
//
// A key whose send fails backs off alone, and a newer value of it waits out that
// backoff too. Retries take at most half of the workers, or the only one, so keys
// that fail slowly leave room for the rest.
//
// # A failing peer
//
// An outage begins when [Config.OutageAfter] keys in a row fail for the first time,
// not counting their failures in an earlier outage. From then on one send at a time,
// a probe, tests the peer, however many keys wait or change. The first success
// releases all the rest, whatever their backoff.
//
// Probes back off to half of [Config.MaxBackoff], and take the keys in turn, with
// those that have never failed first. So once the peer is back, everything is
// delivered within one MaxBackoff plus the time of the sends, even if one probe is
// wasted on a key that can never be delivered.
//
// Many bad keys in a row look just like an outage, and slow the others down until
// one succeeds. A [Sender] that can tell the two apart, as by an HTTP status,
// rules that out with [ErrRejected].
//
// # Stopping
//
// Stop what calls Put, and then call [Outbox.Flush] with a deadline, before or after
// Run has returned. It returns the changes that it could not deliver.
package outbox
