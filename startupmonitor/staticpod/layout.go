package staticpod

import (
	"flag"
	"fmt"
	"path/filepath"
	"regexp"
	"strconv"

	"github.com/podrig/podrig/internal/conf"
	"github.com/podrig/podrig/startupmonitor/internal/disk"
	"github.com/podrig/podrig/startupmonitor/internal/state"
)

// Layout says where a static pod's files are.
type Layout struct {
	// TargetName opens the name of each file. It is up to 128 letters, digits,
	// dots, dashes and underscores, and starts with a letter or a digit.
	TargetName string
	// ManifestsDir is the folder that the kubelet watches.
	ManifestsDir string
	// ResourceDir holds the stored revisions, outside ManifestsDir.
	ResourceDir string
	// LockFile keeps installers and monitors apart, with flock(2). Default:
	// TargetName-installer.lock in ResourceDir. Windows has no flock, and no default.
	LockFile string
}

// AddFlags binds l to fs under library-go's names, with l's values as the defaults.
func (l *Layout) AddFlags(fs *flag.FlagSet) {
	fs.StringVar(&l.TargetName, "target-name", l.TargetName, "the `name` that opens the static pod's file names, as in NAME-pod.yaml")
	fs.StringVar(&l.ManifestsDir, "manifests-dir", l.ManifestsDir, "the `folder` of static pod manifests")
	fs.StringVar(&l.ResourceDir, "resource-dir", l.ResourceDir, "the `folder` of stored revisions")
	fs.StringVar(&l.LockFile, "installer-lock-file", l.LockFile, "the `file` to lock against other installers (default: NAME-installer.lock in --resource-dir)")
}

// Args renders l as the arguments that [Layout.AddFlags] reads back.
func (l Layout) Args() []string {
	return []string{
		"--target-name=" + l.TargetName,
		"--manifests-dir=" + l.ManifestsDir,
		"--resource-dir=" + l.ResourceDir,
		"--installer-lock-file=" + l.LockFile,
	}
}

func (l *Layout) complete() error {
	check := conf.For("staticpod: Layout")
	if ok, _ := regexp.MatchString(`^[A-Za-z0-9][A-Za-z0-9._-]*$`, l.TargetName); !ok || len(l.TargetName) > 128 {
		check.Fail("TargetName", fmt.Sprintf("is %q; want up to 128 letters, digits, dots, dashes and underscores, with a letter or digit first", l.TargetName))
	}
	outside := func(field string, path *string) {
		disk.MakeAbsolute(check, field, path)
		if check.Err() == nil && disk.Within(disk.Resolve(*path), disk.Resolve(l.ManifestsDir)) {
			check.Fail(field, "is within ManifestsDir, where the kubelet takes files for pods")
		}
	}
	disk.MakeAbsolute(check, "ManifestsDir", &l.ManifestsDir)
	outside("ResourceDir", &l.ResourceDir)
	if l.LockFile != "" {
		outside("LockFile", &l.LockFile)
	} else if disk.CanLock {
		l.LockFile = l.resource("-installer.lock")
	}
	return check.Err()
}

// LivePath is where the live manifest is.
func (l Layout) LivePath() string { return filepath.Join(l.ManifestsDir, l.manifestName()) }

// MonitorPath is where to write the manifest of the monitor's own pod, for
// [Store.RemoveMonitor] to find it.
func (l Layout) MonitorPath() string {
	return filepath.Join(l.ManifestsDir, l.TargetName+"-startup-monitor-pod.yaml")
}

func (l Layout) manifestName() string { return l.TargetName + "-pod.yaml" }

func (l Layout) names() state.Names {
	return state.Names{
		Dir:     l.ResourceDir,
		State:   l.TargetName + "-startup-monitor-state.json",
		Good:    l.TargetName + "-last-known-good",
		Prefix:  l.TargetName + "-pod-",
		Content: l.manifestName(),
		Marker:  l.manifestName(),
		Pruned:  "." + l.TargetName + "-pod.pruned-",
	}
}

// A prepared fallback lies beside the live manifest, to be on the same file system.
func (l Layout) preparedPrefix() string { return "." + l.manifestName() + ".fallback-for-" }

func (l Layout) preparedPath(revision int) string {
	return filepath.Join(l.ManifestsDir, l.preparedPrefix()+strconv.Itoa(revision))
}

func (l Layout) resource(suffix string) string {
	return filepath.Join(l.ResourceDir, l.TargetName+suffix)
}
