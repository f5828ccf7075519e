// Package eviction admits and evicts pods under node pressure, and spares the
// critical ones.
package eviction
