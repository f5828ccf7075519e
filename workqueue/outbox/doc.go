// Package outbox delivers the latest value of each key to a remote peer, through
// failures and outages. Use it to report the statuses of pods to a control plane
// without making a worker wait for the network.
//
//	box, err := outbox.New(sender, outbox.Config{})
//	go box.Run(ctx)
//	box.Put("web", status) // never blocks
//	box.Delete("job")
//
// To stop, first stop what calls Put. Then call [Outbox.Flush] with a deadline. It
// returns the changes that it could not deliver; nothing is kept on disk.
//
// # Guarantees
//
//   - A newer change replaces one that has not been sent. So memory grows with the
//     undelivered keys, and not with the changes.
//   - The sends of one key never overlap, and never go back to an older value.
//     There is no order between keys.
//   - A failed send is repeated until it succeeds, so the peer may get a change twice.
//   - A key that fails backs off alone. Retries take at most half of the workers, or
//     the only one.
//
// # Outages
//
// When [Config.OutageAfter] keys in a row fail for the first time, the peer is taken
// to be down. From then on it gets one send at a time, called a probe, however many
// keys wait. The first success ends the outage, and all other keys are sent.
//
// Probes are at most half of [Config.MaxBackoff] apart. Keys that are known to be bad
// get only every second probe. So the others are delivered within one MaxBackoff of
// the peer's return, plus the time of the sends.
//
// A key is known to be bad once it has kept failing while others succeeded. A [Sender]
// that can tell at once, as by an HTTP status, says so with [ErrRejected].
package outbox
