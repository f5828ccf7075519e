//go:build unix && !linux

package process

import (
	"errors"
	"fmt"

	"github.com/podrig/podrig/contrib/internal/engine"
	"github.com/podrig/podrig/pleg"
)

// Without /proc, a container is its process group and no more.

func killMarked(string) (finish func()) { return func() {} }

func adjustOOMScore(int, int) {}

func measure(map[*group]pleg.PodID) (map[pleg.PodID]engine.Usage, error) {
	return nil, fmt.Errorf("measuring processes needs Linux: %w", errors.ErrUnsupported)
}
