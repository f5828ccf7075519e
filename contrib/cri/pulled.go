//go:build unix

package cri

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"reflect"
	"slices"

	v1 "k8s.io/api/core/v1"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/podrig/podrig/internal/atomicfile"
	"github.com/podrig/podrig/internal/bounded"
)

const maxPulledFile = 16 << 20

// pulledImages has each image that a Node brought to the runtime, by its ID. It is saved in the
// state folder. An image that is missing from it is never removed. Any pod may use such an image,
// unless a [pullIntent] may have brought it.
type pulledImages map[string]pulledImage

// pulledImage is replaced and never edited, so its slices can be read with no lock.
type pulledImage struct {
	Tags []string `json:"tags"`
	// Users has the pods and logins that may use a private image, the latest first.
	Users []string `json:"users,omitempty"`
}

// maxUsers is far above a node's pods. One that drops out has to pull again.
const maxUsers = 500

// nobody is the user of a private image that any pod has to pull itself.
const nobody = "nobody"

func hasLogin(login *runtimeapi.AuthConfig) bool { return loginUser(login) != loginUser(nil) }

func podUser(pod *v1.Pod) string { return "pod:" + string(pod.UID) }

// loginUser is a hash, so that no password is saved.
func loginUser(login *runtimeapi.AuthConfig) string {
	fields := []string{login.GetUsername(), login.GetPassword(), login.GetAuth(), login.GetIdentityToken(), login.GetRegistryToken()}
	return fmt.Sprintf("login:%x", sha256.Sum256(fmt.Appendf(nil, "%q", fields)))
}

// allow adds users to an image, if that is private.
func (p pulledImages) allow(id string, users ...string) {
	if image := p[id]; len(image.Users) > 0 {
		p[id] = pulledImage{image.Tags, firstDistinct(maxUsers, users, image.Users)}
	}
}

// owns reports whether the image was pulled by the Node, and has been given no other tag since.
func (p pulledImages) owns(image *runtimeapi.Image) bool {
	ours, pulled := p[image.GetId()]
	return pulled && !slices.ContainsFunc(image.GetRepoTags(), func(tag string) bool { return !slices.Contains(ours.Tags, tag) })
}

// usersOf returns who may use an image, or nothing if all may.
func (n *Node) usersOf(image *runtimeapi.Image) []string {
	n.pulledMu.Lock()
	defer n.pulledMu.Unlock()
	record, known := n.pulled[image.GetId()]
	if !known && slices.ContainsFunc(n.intents, func(i *pullIntent) bool { return i.mayHaveBrought(image) }) {
		return []string{nobody}
	}
	return record.Users
}

func (n *Node) pulledPath() string { return filepath.Join(n.state.Path(), "images", "pulled.json") }

// readImageRecord reads a file that says which images are private. Without it any pod could
// use those, so an agent that has credentials does not start on a damaged one.
func readImageRecord[T any](n *Node, path string) (T, error) {
	var record, none T
	data, err := bounded.ReadFile(path, maxPulledFile)
	if err == nil {
		err = json.Unmarshal(data, &record)
	}
	switch {
	case err == nil, errors.Is(err, fs.ErrNotExist):
		return record, nil
	case n.cfg.Credentials != nil:
		return none, fmt.Errorf("cri: %s says which images are private; remove it to let every pod use them: %w", path, err)
	}
	n.log.Warn("cannot read which images were pulled, so none of those is removed", "err", err)
	return none, nil
}

func writeImageRecord[T any](path string, record T) error {
	data, err := json.Marshal(record)
	if err != nil {
		return err
	}
	return atomicfile.Write(path, data, 0o600)
}

// changePulled edits and saves the record.
func (n *Node) changePulled(edit func(pulledImages)) {
	n.pulledMu.Lock()
	defer n.pulledMu.Unlock()
	before := maps.Clone(n.pulled)
	edit(n.pulled)
	if !n.pulledUnsaved && reflect.DeepEqual(before, n.pulled) {
		return
	}
	err := writeImageRecord(n.pulledPath(), n.pulled)
	n.pulledUnsaved = err != nil
	if err != nil {
		n.log.Warn("cannot save which images were pulled", "err", err)
	}
}

// notePull records an image, unless the list from before its pull shows it to be somebody else's.
// A tag that the pull took from somebody else's image stays theirs, and keeps the new image too.
func (n *Node) notePull(image *runtimeapi.Image, before []*runtimeapi.Image, pod *v1.Pod, login *runtimeapi.AuthConfig) {
	n.changePulled(func(pulled pulledImages) {
		tags := slices.Clone(image.GetRepoTags())
		for _, old := range before {
			ours, known := pulled[old.GetId()]
			if old.GetId() == image.GetId() && !known {
				return
			}
			tags = slices.DeleteFunc(tags, func(tag string) bool {
				return slices.Contains(old.GetRepoTags(), tag) && !slices.Contains(ours.Tags, tag)
			})
		}
		earlier, known := pulled[image.GetId()]
		record := pulledImage{Tags: tags}
		if public := !hasLogin(login) || known && len(earlier.Users) == 0; !public {
			record.Users = firstDistinct(maxUsers, []string{podUser(pod), loginUser(login)}, earlier.Users)
		}
		pulled[image.GetId()] = record
	})
}

// Reclaim implements [podrun.Reclaimer]. It removes the images that this Node pulled and that no
// container has, whoever's. An image that was there before, or that somebody has tagged since, stays.
func (n *Node) Reclaim(ctx context.Context) error {
	n.pulledMu.Lock()
	pulled := maps.Clone(n.pulled)
	n.pulledMu.Unlock()
	if len(pulled) == 0 {
		return nil
	}
	// An image is held until its container exists, so reading in this order misses none.
	used := n.heldImages()
	containers, err := n.reader.containers(ctx, nil)
	if err != nil {
		return err
	}
	for _, c := range containers {
		used[c.GetImageId()], used[c.GetImageRef()], used[c.GetImage().GetImage()] = true, true, true
	}
	images, err := n.listImages(ctx)
	if err != nil {
		return err
	}

	kept := map[string]bool{}
	for _, image := range images {
		// Runtimes differ in which of these names a container shows.
		names := slices.Concat([]string{image.GetId()}, image.GetRepoTags(), image.GetRepoDigests())
		if !pulled.owns(image) || image.GetPinned() || slices.ContainsFunc(names, func(name string) bool { return used[name] }) {
			kept[image.GetId()] = true
			continue
		}
		n.log.Info("removing an unused image", "image", image.GetId(), "tags", image.GetRepoTags())
		_, failed := n.images.RemoveImage(ctx, &runtimeapi.RemoveImageRequest{Image: &runtimeapi.ImageSpec{Image: image.GetId()}})
		if failed = unlessGone(ctx, "removing image "+image.GetId(), failed); failed != nil {
			kept[image.GetId()], err = true, errors.Join(err, failed)
		}
	}
	n.changePulled(func(now pulledImages) {
		for id := range pulled {
			if !kept[id] {
				delete(now, id)
			}
		}
	})
	return err
}

func (n *Node) listImages(ctx context.Context) ([]*runtimeapi.Image, error) {
	reply, err := n.images.ListImages(ctx, &runtimeapi.ListImagesRequest{})
	if err != nil {
		return nil, failure(ctx, "listing images", err)
	}
	return reply.GetImages(), nil
}
