// Package queue measures workqueue beside the queues of client-go and
// controller-runtime. Compare with benchstat -col /impl.
package queue
