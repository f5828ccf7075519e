//go:build unix

package cri

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/distribution/reference"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	v1 "k8s.io/api/core/v1"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/podrig/podrig/contrib/kube"
	"github.com/podrig/podrig/internal/bounded"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/podplan"
	"github.com/podrig/podrig/pleg/podrun"
)

// Pull implements [podrun.Puller], by the container's imagePullPolicy.
//
// An image that this Node pulled with a login is private, as on a kubelet. It counts as present
// only for a pod that has used it, or has a login that has pulled it. Any other pod has to pull it
// itself, so that the registry decides. Once a pull with no login succeeds, it is everybody's.
func (n *Node) Pull(ctx context.Context, c podrun.Instance[kube.Spec]) error {
	name, policy := c.Spec.Container.Image, c.Spec.Container.ImagePullPolicy
	if _, err := reference.ParseAnyReference(name); err != nil {
		return startError("InvalidImageName", fmt.Errorf("image %q: %w", name, err))
	}
	var image *runtimeapi.Image
	var err error
	if policy != v1.PullAlways {
		if image, err = n.imageStatus(ctx, name); err != nil {
			return startError("ImageInspectError", err)
		}
	}
	if image != nil {
		allowed, err := n.mayUse(ctx, c.Pod.Sandbox.Pod, name, image)
		if err != nil {
			return startError(podplan.ReasonPullFailed, err)
		}
		if !allowed {
			image = nil
		}
	}
	if image == nil && policy == v1.PullNever {
		return startError("ErrImageNeverPull", fmt.Errorf("image %q is not present for this pod, and imagePullPolicy is Never", name))
	}
	if image == nil {
		if image, err = n.pull(ctx, c); err != nil {
			return startError(podplan.ReasonPullFailed, err)
		}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.held[containerKey{c.Pod.ID, c.Name}] = image
	return nil
}

// mayUse reports whether a pod may run an image that is present, and remembers the pod if so.
// Then its restarts need neither the registry nor its login, which may have changed.
func (n *Node) mayUse(ctx context.Context, pod *v1.Pod, name string, image *runtimeapi.Image) (bool, error) {
	users := n.usersOf(image)
	if len(users) == 0 || slices.Contains(users, podUser(pod)) {
		return true, nil
	}
	logins, err := n.logins(ctx, pod, name)
	for _, login := range logins {
		if slices.Contains(users, loginUser(login)) {
			n.changePulled(func(pulled pulledImages) { pulled.allow(image.GetId(), podUser(pod), loginUser(login)) })
			return true, nil
		}
	}
	return false, err
}

// logins returns those to try in turn. Nil stands for an anonymous pull.
func (n *Node) logins(ctx context.Context, pod *v1.Pod, image string) (logins []*runtimeapi.AuthConfig, err error) {
	if n.cfg.Credentials != nil {
		if logins, err = n.cfg.Credentials(ctx, pod, image); err != nil {
			return nil, fmt.Errorf("getting credentials: %w", err)
		}
	}
	if len(logins) == 0 {
		return []*runtimeapi.AuthConfig{nil}, nil
	}
	return logins, nil
}

func (n *Node) pull(ctx context.Context, c podrun.Instance[kube.Spec]) (image *runtimeapi.Image, err error) {
	pod, name := c.Pod.Sandbox.Pod, c.Spec.Container.Image
	sandbox, err := n.sandboxConfig(pod, c.Sandbox.Attempt)
	if err != nil {
		return nil, err
	}
	logins, err := n.logins(ctx, pod, name)
	if err != nil {
		return nil, err
	}
	// The image may be there already, under this name or another.
	before, err := n.listImages(ctx)
	if err != nil {
		return nil, err
	}
	refused := false
	if slices.ContainsFunc(logins, hasLogin) {
		intent, err := n.addIntent(name, before)
		if err != nil {
			return nil, err
		}
		defer func() { n.closeIntent(ctx, intent, image == nil && !refused) }()
	}

	n.log.Info("pulling an image", "pod", pod.Name, "container", c.Name, "image", name)
	var reply *runtimeapi.PullImageResponse
	var login *runtimeapi.AuthConfig
	for _, login = range logins {
		reply, err = n.images.PullImage(ctx, &runtimeapi.PullImageRequest{
			Image: &runtimeapi.ImageSpec{Image: name, UserSpecifiedImage: name}, Auth: login, SandboxConfig: sandbox,
		})
		// Without the runtime's own answer, an error does not show that no image came.
		refused = err != nil && ctx.Err() == nil && status.Code(err) != codes.Unavailable
		if !refused {
			break
		}
	}
	if err != nil {
		return nil, err
	}
	// The image is there now, so it has to be recorded even if the pod is no longer wanted.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), finishTimeout)
	defer cancel()
	image, err = n.imageStatus(ctx, reply.GetImageRef())
	if image == nil {
		return nil, errors.Join(errors.New("the runtime does not show the image that it pulled"), err)
	}
	n.notePull(image, before, pod, login)
	return image, nil
}

// imageStatus returns nil for an image that is not present.
func (n *Node) imageStatus(ctx context.Context, name string) (*runtimeapi.Image, error) {
	reply, err := n.images.ImageStatus(ctx, &runtimeapi.ImageStatusRequest{Image: &runtimeapi.ImageSpec{Image: name}})
	return reply.GetImage(), err
}

type containerKey struct {
	pod  pleg.PodID
	name string
}

// heldImage returns what Pull found for a container. Reclaim spares it until it is released.
func (n *Node) heldImage(c podrun.Instance[kube.Spec]) (image *runtimeapi.Image, release func()) {
	key := containerKey{c.Pod.ID, c.Name}
	n.mu.Lock()
	defer n.mu.Unlock()
	image = n.held[key]
	return image, func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		if n.held[key] == image { // a later Pull may have come meanwhile
			delete(n.held, key)
		}
	}
}

// heldImages returns the IDs of the images that are about to be used.
func (n *Node) heldImages() map[string]bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	ids := map[string]bool{}
	for _, image := range n.held {
		ids[image.GetId()] = true
	}
	return ids
}

// startError leaves gRPC's framing out of what goes into a pod's status.
func startError(reason string, err error) error {
	if called, ok := err.(interface{ GRPCStatus() *status.Status }); ok { // not a wrapped one, which has words of ours
		err = errors.New(called.GRPCStatus().Message())
	}
	return &podrun.StartError{Reason: reason, Err: bounded.Error(err, maxText)}
}
