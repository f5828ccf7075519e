// Package cri reads a container runtime, such as containerd or CRI-O, through
// the Container Runtime Interface. Its [Runtime] is a [pleg.Runtime] and a
// [pleg.Watcher]. It changes nothing in the runtime; to start pods, make a
// cri-api client on the same connection.
//
// # Pods
//
// A pod's ID is the UID in its sandboxes' metadata, or failing that their
// [PodUIDLabel], or the sandbox's own ID. A container belongs to its sandbox's
// pod, and by that label if its sandbox is gone. Whatever vanishes while it is
// being inspected is left out, with no error. A container whose status call keeps
// failing hides nothing of the others: see [Runtime.Inspect].
//
// Lists are streamed if the runtime can do that, and a stream that is cut short
// is an error. One message may have up to 64 MiB, however the connection was made.
//
// # Events
//
// Every event is only a hint to look again; its type, statuses and time are not
// trusted. One that names no pod means "look at everything". The stream is always
// drained, because containerd 2 holds up its own work for a slow reader.
//
//   - containerd 2 has a stream, for any number of readers.
//   - containerd 1.7 gives each event to one reader only. Beside a kubelet that
//     reads them, set [Config.NoWatch].
//   - containerd 1.6 has none, nor has CRI-O without enable_pod_events. Watch
//     returns [errors.ErrUnsupported], and a Generator polls.
package cri
