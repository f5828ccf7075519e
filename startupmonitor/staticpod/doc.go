// Package staticpod keeps the revisions of a static pod on disk, in the layout
// of OpenShift's library-go, and is a [startupmonitor.Store].
//
// For a target T and a revision N:
//
//	MANIFESTS/T-pod.yaml                   the live manifest; its label "revision" is N
//	MANIFESTS/T-startup-monitor-pod.yaml   the monitor's own pod, if it has one
//	RESOURCES/T-pod-N/T-pod.yaml           a stored revision
//	RESOURCES/T-last-known-good            a symbolic link to a stored manifest
//	RESOURCES/T-startup-monitor-state.json the record of attempts
//
// Every file is written under a name that starts with a dot, synced, and renamed
// into place. So after a crash or with a full disk, the live manifest is wholly
// old or wholly new and never missing, and the kubelet sees no other file. Repeat
// the call that was cut off, and it finishes the job. An install also writes out
// its fallback under such a name, so that falling back needs no free space.
//
// Each method holds the installer's lock throughout. Its context limits only the
// wait for that lock. With no lock file, calls on one [Store] still take turns,
// but nothing keeps other processes out.
//
// A damaged state file is set aside and reported, and counting starts again. One
// from a later release is left as it is, and whatever needs it returns
// [startupmonitor.ErrNewerState]. Neither stops [Store.FallBack].
//
// docs/startupmonitor-state.md in the repository specifies the files.
package staticpod
