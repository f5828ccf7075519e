//go:build unix

package cri

import (
	"context"
	"fmt"
	"path"
	"path/filepath"
	"slices"

	"github.com/distribution/reference"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// pullIntent is a pull with a login whose image has no record yet. It is saved before the
// pull, so that the image is private from the moment it exists, also if the agent crashes.
type pullIntent struct {
	Image  string   `json:"image"`
	Before []string `json:"before"` // the IDs of the images that were there already
}

// mayHaveBrought compares only the last part of the names, since a runtime can complete a
// short name with any registry.
func (i *pullIntent) mayHaveBrought(image *runtimeapi.Image) bool {
	sameName := func(name string) bool { return shortName(name) == shortName(i.Image) }
	return !slices.Contains(i.Before, image.GetId()) &&
		slices.ContainsFunc(slices.Concat(image.GetRepoTags(), image.GetRepoDigests()), sameName)
}

func shortName(image string) string {
	named, err := reference.ParseNormalizedNamed(image)
	if err != nil {
		return image
	}
	return path.Base(named.Name())
}

func (n *Node) intentsPath() string { return filepath.Join(n.state.Path(), "images", "pulling.json") }

func (n *Node) addIntent(image string, before []*runtimeapi.Image) (*pullIntent, error) {
	intent := &pullIntent{Image: image}
	for _, old := range before {
		intent.Before = append(intent.Before, old.GetId())
	}
	n.pulledMu.Lock()
	defer n.pulledMu.Unlock()
	n.intents = append(n.intents, intent)
	if err := writeImageRecord(n.intentsPath(), n.intents); err != nil {
		n.intents = n.intents[:len(n.intents)-1]
		return nil, fmt.Errorf("saving that the image is private: %w", err)
	}
	return intent, nil
}

// closeIntent ends a pull, however it went. A pull that was cut short may have finished in the
// runtime, so its image is recorded as private, with no user. If that fails, the intent stays.
func (n *Node) closeIntent(ctx context.Context, intent *pullIntent, cutShort bool) {
	var err error
	if cutShort {
		err = n.recordOrphans(ctx, intent)
	}
	n.pulledMu.Lock()
	defer n.pulledMu.Unlock()
	if err == nil && !n.pulledUnsaved {
		n.intents = slices.DeleteFunc(n.intents, func(i *pullIntent) bool { return i == intent })
		err = writeImageRecord(n.intentsPath(), n.intents)
	}
	if err != nil {
		n.log.Warn("cannot record the end of a pull", "image", intent.Image, "err", err)
	}
}

func (n *Node) recordOrphans(ctx context.Context, intent *pullIntent) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), finishTimeout)
	defer cancel()
	images, err := n.listImages(ctx)
	n.changePulled(func(pulled pulledImages) {
		for _, image := range images {
			if _, known := pulled[image.GetId()]; !known && intent.mayHaveBrought(image) {
				pulled[image.GetId()] = pulledImage{Users: []string{nobody}}
			}
		}
	})
	return err
}

// closeEarlierIntents ends the pulls that the last agent did not live to record.
func (n *Node) closeEarlierIntents(ctx context.Context) error {
	intents, err := readImageRecord[[]pullIntent](n, n.intentsPath())
	for i := range intents {
		n.intents = append(n.intents, &intents[i])
	}
	for i := range intents {
		n.closeIntent(ctx, &intents[i], true)
	}
	return err
}
