// Package controlplane has no code, only a test: nodeagent runs the static pods that a real
// kubeadm writes, on containerd. It takes minutes, so it runs only with PODRIG_ETCD set to the
// program that hack/build-etcd makes.
package controlplane
