//go:build suite

// Package node receives files of test/e2e/common/node. It imports what only they need, so that
// go mod tidy keeps those modules.
package node

import (
	_ "k8s.io/kubectl/pkg/util/podutils"
	_ "k8s.io/kubernetes/pkg/kubelet/apis/config/v1beta1"
	_ "k8s.io/kubernetes/pkg/kubelet/images"
	_ "k8s.io/kubernetes/test/e2e/common/apimachinery"
	_ "k8s.io/kubernetes/test/e2e/framework/events"
	_ "k8s.io/kubernetes/test/e2e/framework/node"
	_ "k8s.io/kubernetes/test/e2e/framework/pod/output"
	_ "k8s.io/kubernetes/test/e2e/framework/registry"
	_ "k8s.io/kubernetes/test/e2e/framework/websocket"
	_ "k8s.io/kubernetes/test/utils"
)
