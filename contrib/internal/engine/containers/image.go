package containers

import (
	"context"
	"fmt"
	"path"
	"strings"

	v1 "k8s.io/api/core/v1"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/podrig/podrig/contrib/internal/engine"
)

// ensureImage returns the runtime's reference to the container's image.
func (e *Engine) ensureImage(ctx context.Context, c v1.Container, sandbox *runtimeapi.PodSandboxConfig) (string, error) {
	image, policy := &runtimeapi.ImageSpec{Image: c.Image, UserSpecifiedImage: c.Image}, pullPolicy(c)
	if policy != v1.PullAlways {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		reply, err := e.images.ImageStatus(ctx, &runtimeapi.ImageStatusRequest{Image: image})
		switch {
		case err != nil:
			return "", &engine.StartError{Reason: "ImageInspectError", Err: err}
		case reply.GetImage() != nil:
			return reply.GetImage().GetId(), nil
		case policy == v1.PullNever:
			return "", &engine.StartError{
				Reason: "ErrImageNeverPull",
				Err:    fmt.Errorf("image %q is not present, and imagePullPolicy is Never", c.Image),
			}
		}
	}
	e.log.Info("pulling image", "image", c.Image)
	reply, err := e.images.PullImage(ctx, &runtimeapi.PullImageRequest{Image: image, SandboxConfig: sandbox})
	if err != nil {
		return "", &engine.StartError{Reason: "ErrImagePull", Err: err}
	}
	return reply.GetImageRef(), nil
}

// pullPolicy applies Kubernetes' default: Always for the tag "latest", which is
// also that of a name with neither tag nor digest.
func pullPolicy(c v1.Container) v1.PullPolicy {
	if c.ImagePullPolicy != "" {
		return c.ImagePullPolicy
	}
	name, _, hasDigest := strings.Cut(c.Image, "@")
	_, tag, hasTag := strings.Cut(path.Base(name), ":")
	if tag == "latest" || !hasTag && !hasDigest {
		return v1.PullAlways
	}
	return v1.PullIfNotPresent
}
