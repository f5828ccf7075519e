package linkstore

import (
	"path/filepath"
	"strconv"

	"github.com/podrig/podrig/internal/conf"
)

// Layout says where a store's files are.
type Layout struct {
	// Link is the path by which the live content is used. It is outside Dir.
	Link string
	// Dir is the store's own folder, for one Link. It is made with mode 0755 if it is
	// missing; make it yourself to keep others out.
	Dir string
}

// All names in Dir are the store's own. None is made from a user's text.
const (
	revisionPrefix = "revision-"
	installPrefix  = "install-"
	contentName    = "content"
	revisionName   = "revision.json"
	installName    = "install.json"
	pendingName    = "activation-pending"
)

func (l *Layout) complete() error {
	check := conf.For("linkstore: Layout")
	absolute := func(field string, path *string) {
		abs, err := filepath.Abs(*path)
		switch {
		case *path == "":
			check.Fail(field, "is empty")
		case err != nil:
			check.Fail(field, "cannot be resolved: "+err.Error())
		default:
			*path = abs
		}
	}
	absolute("Link", &l.Link)
	absolute("Dir", &l.Dir)
	if check.Err() == nil && (within(l.Link, l.Dir) || within(l.Dir, l.Link)) {
		check.Fail("Link", "and Dir must each be outside the other")
	}
	return check.Err()
}

func within(path, dir string) bool {
	rel, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(rel)
}

func (l Layout) goodPath() string { return filepath.Join(l.Dir, "last-known-good") }

func (l Layout) revisionDir(revision int) string {
	return filepath.Join(l.Dir, revisionPrefix+strconv.Itoa(revision))
}

// relativeContent is the path of a revision's content from Dir.
func relativeContent(revision int) string {
	return filepath.Join(revisionPrefix+strconv.Itoa(revision), contentName)
}

func (l Layout) installDir(id string) string { return filepath.Join(l.Dir, installPrefix+id) }

// The link of a prepared install lies beside Link, to be on the same file system.
func (l Layout) preparedPrefix() string { return "." + filepath.Base(l.Link) + ".next-" }

func (l Layout) preparedLink(id string) string {
	return filepath.Join(filepath.Dir(l.Link), l.preparedPrefix()+id)
}

// fallbackID names the install that would replace the one with that ID.
func fallbackID(id string) string { return id + "-fallback" }
