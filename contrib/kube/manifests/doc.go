// Package manifests follows folders of v1.Pod manifests, and says which pods should run.
//
//	watcher, err := manifests.New("/var/lib/agent/manifests.json",
//		[]manifests.Folder{{Path: "/etc/pods", Static: true}}, manifests.Config{})
//	...
//	err = watcher.Run(ctx, func(set manifests.Set) {
//		var pods []podrun.Pod[kube.Spec]
//		for _, manifest := range set.Pods {
//			pod, err := node.Convert(manifest.Pod, manifest.Source()) // node.Replace would make none static
//			... // log err, and keep the pod
//			pods = append(pods, pod)
//		}
//		err = runner.Replace(pods...)
//	})
//
// Each file holds one Pod, in YAML or JSON, as [kube.DecodePod] reads it. Subfolders,
// dot-files and editors' backups (NAME~, #NAME#) are skipped.
//
// A pod's UID is a hash of its manifest, so an edit makes a new pod. Formatting, the file's
// name, the status and the fields that an API server keeps for itself do not count.
//
// A file that is renamed into place is read at once. One that is written in place is read
// when it has not changed for a second. On Linux, a file also waits until its writer has
// closed it, provided that the agent owns the file or is root.
//
// A pod outlasts its file, or its folder, by a second. Swapping either changes nothing.
//
// A file that cannot be used keeps its last good pod, also across a restart. So do the
// files of a folder that cannot be read.
//
// Of two files that name one pod, a static one wins, and then the one in use.
//
// [Watcher.Healthy] tells a watchdog that the folders are still being followed.
package manifests
