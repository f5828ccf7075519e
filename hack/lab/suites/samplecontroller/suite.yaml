# Kubernetes' own sample, with one import changed.
package: k8s.io/sample-controller
files: [controller.go, controller_test.go]
imports:
  k8s.io/client-go/util/workqueue: github.com/podrig/podrig/contrib/clientgo/workqueue
