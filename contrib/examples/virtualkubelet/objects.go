//go:build linux

package main

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/distribution/reference"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// objects reads the Secrets and ConfigMaps that pods name.
type objects struct{ client kubernetes.Interface }

func (o objects) Secret(ctx context.Context, namespace, name string) (*v1.Secret, error) {
	return o.client.CoreV1().Secrets(namespace).Get(ctx, name, metav1.GetOptions{})
}

func (o objects) ConfigMap(ctx context.Context, namespace, name string) (*v1.ConfigMap, error) {
	return o.client.CoreV1().ConfigMaps(namespace).Get(ctx, name, metav1.GetOptions{})
}

// logins returns those in the pod's imagePullSecrets that are for exactly the image's registry.
func (o objects) logins(ctx context.Context, pod *v1.Pod, image string) (logins []*runtimeapi.AuthConfig, err error) {
	named, err := reference.ParseNormalizedNamed(image)
	if err != nil {
		return nil, err
	}
	for _, ref := range pod.Spec.ImagePullSecrets {
		secret, err := o.Secret(ctx, pod.Namespace, ref.Name)
		if apierrors.IsNotFound(err) {
			continue // the image may need no login
		}
		if err != nil {
			return nil, err
		}
		var file struct {
			Auths map[string]*runtimeapi.AuthConfig
		}
		if json.Unmarshal(secret.Data[v1.DockerConfigJsonKey], &file) != nil {
			return nil, fmt.Errorf("secret %s has no valid %s", ref.Name, v1.DockerConfigJsonKey)
		}
		if login := file.Auths[reference.Domain(named)]; login != nil {
			logins = append(logins, login)
		}
	}
	return logins, nil
}
