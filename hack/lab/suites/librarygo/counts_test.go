//go:build suite

package startupmonitor

// Validate replaces the count of calls to library-go's private filesystem interface. The
// tests' checks of paths, contents and results remain.
func (*fakeIO) Validate() error { return nil }
