// Package staticpod keeps the revisions of a static pod's manifest on disk, so that a
// [startupmonitor.Monitor] can put back an earlier one. Use it to upgrade a pod that a
// kubelet runs from its folder of manifests.
//
//	store, err := staticpod.New(staticpod.Layout{
//		TargetName:   "api",
//		ManifestsDir: "/etc/kubernetes/manifests",
//		ResourceDir:  "/var/lib/revisions",
//	}, kube.Codec{}, staticpod.Config{})
//	revision, err := store.Install(ctx, manifest) // and then run a monitor on store
//
// [Store.InstallAs] takes a revision number of your own, [Store.Clear] lifts a refusal, and
// [Store.Prune] removes old revisions.
//
// The files are laid out as OpenShift's library-go does it. For a target T and a revision N:
//
//	MANIFESTS/T-pod.yaml                   the live manifest; its label "revision" is N
//	MANIFESTS/T-startup-monitor-pod.yaml   the monitor's own pod, if it has one
//	RESOURCES/T-pod-N/T-pod.yaml           a stored revision
//	RESOURCES/T-last-known-good            a symbolic link to a stored manifest
//	RESOURCES/T-startup-monitor-state.json the record of attempts
//
// # Guarantees
//
// After a crash or with a full disk, the live manifest is wholly old or wholly new, and
// never missing. Repeat the call that was cut off, and it finishes the job. The kubelet
// never sees a half-written file.
//
// Falling back needs no free space, because an install writes its fallback in advance.
//
// No manifest is lost. One that was written or edited by hand is stored before it is replaced.
//
// Several processes may share a store, since each method holds a file lock. A method's
// context limits only the wait for that lock.
//
// A damaged state file is set aside and reported, and attempts are counted anew. One from
// a later release is left as it is, and whatever needs it returns
// [startupmonitor.ErrNewerState]. Neither stops [Store.FallBack].
//
// docs/startupmonitor-state.md in the repository specifies the files and their limits.
package staticpod
