package linkstore

import (
	"path/filepath"

	"github.com/podrig/podrig/internal/conf"
	"github.com/podrig/podrig/startupmonitor/internal/disk"
	"github.com/podrig/podrig/startupmonitor/internal/state"
)

// Layout says where a store's files are.
type Layout struct {
	// Link is the path by which the live content is used. It is outside Dir.
	Link string
	// Dir is the store's own folder, for one Link. It is made if it is missing.
	// Whatever else is in it is left alone.
	Dir string
}

// All names in Dir are the store's own. None is made from a user's text.
const (
	installPrefix = "install-"
	contentName   = "content"
	revisionName  = "revision.json"
	installName   = "install.json"
	pendingName   = "activation-pending"
)

func (l *Layout) complete() error {
	check := conf.For("linkstore: Layout")
	disk.MakeAbsolute(check, "Link", &l.Link)
	disk.MakeAbsolute(check, "Dir", &l.Dir)
	if err := check.Err(); err != nil {
		return err
	}
	link := filepath.Join(disk.Resolve(filepath.Dir(l.Link)), filepath.Base(l.Link))
	if disk.Within(link, disk.Resolve(l.Dir)) || disk.Within(disk.Resolve(l.Dir), link) || disk.Within(l.Dir, l.Link) {
		check.Fail("Link", "and Dir must each be outside the other")
	}
	return check.Err()
}

func (l Layout) names() state.Names {
	return state.Names{
		Dir: l.Dir, State: "state.json", Good: "last-known-good",
		Prefix: "revision-", Content: contentName, Marker: revisionName, Pruned: ".pruned-",
	}
}

func (l Layout) installDir(id string) string { return filepath.Join(l.Dir, installPrefix+id) }

// The link of a prepared install lies beside Link, to be on the same file system.
func (l Layout) preparedLink(id string) string {
	return filepath.Join(filepath.Dir(l.Link), "."+filepath.Base(l.Link)+".next-"+id)
}

// fallbackID names the install that would replace the one with that ID.
func fallbackID(id string) string { return id + "-fallback" }
