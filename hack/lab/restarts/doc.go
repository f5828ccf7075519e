// Package restarts compares pleg/restart with the kubelet's rules, on random histories.
package restarts
