package podcache_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/podcache"
)

// nosy is a key and an error that takes the cache's lock to describe itself.
type nosy struct{ cache *podcache.Cache[nosy, int] }

func (n nosy) Error() string {
	n.cache.Begin()
	return "nosy"
}

// nosySource fails with err, or else names key, whose load calls onLoad and hangs.
type nosySource struct {
	key    nosy
	err    error
	onLoad func()
}

func (s *nosySource) Changed(context.Context) ([]nosy, error) { return []nosy{s.key}, s.err }

func (s *nosySource) Load(ctx context.Context, _ nosy) (int, error) {
	s.onLoad()
	<-ctx.Done()
	return 0, ctx.Err()
}

func TestKeysAndErrorsAreFormattedWithoutTheLock(t *testing.T) {
	c, err := podcache.New(podcache.Config[nosy, int]{})
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	source := &nosySource{key: nosy{c}, err: nosy{c}, onLoad: cancel}
	r, err := podcache.NewRefresher(c, source, podcache.RefreshConfig{})
	require.NoError(t, err)
	ended, end := context.WithCancel(t.Context())
	end()

	assert.ErrorContains(t, r.Step(ctx), "nosy")
	assert.ErrorContains(t, r.WaitForSync(ended), "failed: nosy")
	source.err = nil
	assert.ErrorContains(t, r.Step(ctx), "the load of nosy")
	assert.ErrorContains(t, r.WaitForSync(ended), "the load of nosy")
	assert.Equal(t, "nosy", r.Snapshot().Loads[0].Key)
}
