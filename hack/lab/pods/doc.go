// Package pods measures how the costs of lifecycle, capacity and admission grow
// with the number of pods.
package pods
