package linkstore

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"path/filepath"

	"github.com/podrig/podrig/startupmonitor/internal/disk"
)

// fingerprint identifies content.
type fingerprint struct {
	// digest covers each name, mode, capability, ACL, file and link. Content that differs
	// only in a mode is other content, since a forgotten execute bit may be what was mended.
	digest string
	// version is the default one: the SHA-256 of a single file, or else digest.
	version string
	// sums has the SHA-256 of each regular file, by its relative name.
	sums map[string]string
}

// scan fingerprints the file or folder at source, and copies it durably to dest unless
// that is empty. It follows a link at source itself, and copies those within as links.
// An SELinux label suits the place where a file is, so only what is live keeps its own.
func scan(files disk.FS, source, dest string, live bool) (fingerprint, error) {
	info, err := files.Stat(source)
	if err != nil {
		return fingerprint{}, err
	}
	s := scanner{fs: files, source: source, dest: dest, live: live, listing: sha256.New(), sums: map[string]string{}}
	sum, err := s.visit(".", info)
	found := fingerprint{digest: hex.EncodeToString(s.listing.Sum(nil)), version: sum, sums: s.sums}
	if info.IsDir() {
		found.version = found.digest
	}
	return found, err
}

type scanner struct {
	fs           disk.FS
	source, dest string
	live         bool
	listing      hash.Hash // of one line for each entry
	sums         map[string]string
}

// visit returns a file's SHA-256, or a link's text. The name is relative to source.
func (s *scanner) visit(name string, info fs.FileInfo) (value string, err error) {
	from := filepath.Join(s.source, name)
	to := filepath.Join(s.dest, name)
	mode := info.Mode() & (fs.ModePerm | fs.ModeSetuid | fs.ModeSetgid | fs.ModeSticky)
	switch info.Mode().Type() {
	case 0:
		value, err = s.visitFile(from, to)
		s.sums[name] = value
	case fs.ModeSymlink:
		value, err = s.visitLink(from, to)
	case fs.ModeDir:
		mode |= 0o700 // or the store could not prune it
		err = s.visitFolder(name)
	default:
		err = fmt.Errorf("%s is not a file, a folder or a symbolic link", from)
	}
	if err != nil {
		return "", err
	}
	fmt.Fprintf(s.listing, "%q %o %q\n", filepath.ToSlash(name), info.Mode().Type()|mode, value)
	if info.Mode().Type() == fs.ModeSymlink {
		return value, nil
	}
	access, err := s.fs.ReadAccess(from)
	if err != nil {
		return "", err
	}
	if access.Capabilities != "" || access.ACL != "" {
		fmt.Fprintf(s.listing, "%x %x\n", access.Capabilities, access.ACL)
	}
	if s.dest == "" {
		return value, nil
	}
	access.Mode = info.Mode().Type() | mode
	if !s.live {
		access.Label = ""
	}
	if err := s.fs.SetAccess(to, access); err != nil {
		return "", fmt.Errorf("copy %s: %w", from, err)
	}
	return value, s.fs.Sync(to)
}

func (s *scanner) visitFile(from, to string) (string, error) {
	file, err := s.fs.Open(from)
	if err != nil {
		return "", err
	}
	defer file.Close()
	sum := sha256.New()
	if s.dest == "" {
		_, err = io.Copy(sum, file)
	} else {
		err = s.fs.CreateFrom(to, io.TeeReader(file, sum))
	}
	return hex.EncodeToString(sum.Sum(nil)), err
}

func (s *scanner) visitLink(from, to string) (string, error) {
	target, err := s.fs.Readlink(from)
	if err != nil || s.dest == "" {
		return target, err
	}
	return target, s.fs.Symlink(target, to)
}

func (s *scanner) visitFolder(name string) error {
	children, err := s.fs.ReadDir(filepath.Join(s.source, name))
	if err != nil {
		return err
	}
	if s.dest != "" {
		if err := s.fs.Mkdir(filepath.Join(s.dest, name)); err != nil {
			return err
		}
	}
	for _, child := range children {
		child = filepath.Join(name, child)
		info, err := s.fs.Lstat(filepath.Join(s.source, child))
		if err != nil {
			return err
		}
		if _, err := s.visit(child, info); err != nil {
			return err
		}
	}
	return nil
}

// hasFiles reports whether each of the files is in the copy, with the same bytes. What a
// running program has added there, such as a log, does not count.
func hasFiles(files disk.FS, copied string, sums map[string]string) (bool, error) {
	reader := scanner{fs: files}
	for name, sum := range sums {
		path := filepath.Join(copied, name)
		if info, err := files.Stat(path); err != nil || !info.Mode().IsRegular() {
			return false, disk.IgnoreMissing(err)
		}
		if found, err := reader.visitFile(path, ""); err != nil || found != sum {
			return false, err
		}
	}
	return true, nil
}
