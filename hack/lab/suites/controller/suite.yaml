# The other way round: our own controller has to pass its test on client-go's queue too.
package: github.com/podrig/podrig/contrib/clientgo/workqueue
files: [controller_test.go]
imports:
  github.com/podrig/podrig/contrib/clientgo/workqueue: k8s.io/client-go/util/workqueue
