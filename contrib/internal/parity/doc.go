// Package parity plays pods under nodeagent and under a kubelet, on containerd, and compares
// their statuses and the order of their containers' events. It has only tests.
//
// A play in testdata/plays is a pod and some steps. Its containers and hooks are the scripts in
// testdata/scripts: they do nothing until a step tells them to, and write what happens to them
// to one file. After each step the pod comes to rest, and what can then be seen is the step's answer.
// So no answer depends on the machine's speed. The few plays with a deadline or a short grace period
// are repeated if the machine was too slow for that.
//
// The kubelet's answers are in testdata/answers.yaml, and go test holds nodeagent to them.
// hack/compare-pods first asks a real kubelet again.
package parity
