package conf_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/internal/conf"
)

func TestEveryBadFieldIsNamed(t *testing.T) {
	period, workers := -time.Second, -1
	c := conf.For("demo: Config")
	c.Duration("Period", &period, time.Second)
	c.Int("Workers", &workers, 4)
	require.EqualError(t, c.Err(), "demo: Config.Period is -1s; it must not be negative\n"+
		"demo: Config.Workers is -1; it must not be negative")
}

func TestTheSwitchWinsOverTheValue(t *testing.T) {
	timeout, c := time.Minute, conf.For("demo: Config")
	c.Optional("Timeout", &timeout, time.Second, true)
	require.NoError(t, c.Err())
	require.Zero(t, timeout)
}

func TestBackoffDefaultsGiveWay(t *testing.T) {
	type pair struct{ initial, limit time.Duration }
	for given, want := range map[pair]pair{{0, 0}: {10, 100}, {500, 0}: {500, 500}, {0, 5}: {5, 5}} {
		c := conf.For("demo: Config")
		c.Backoff(&given.initial, &given.limit, 10, 100)
		require.NoError(t, c.Err())
		require.Equal(t, want, given)
	}
	crossed, c := pair{9, 3}, conf.For("demo: Config")
	c.Backoff(&crossed.initial, &crossed.limit, 10, 100)
	require.ErrorContains(t, c.Err(), "MaxBackoff is 3ns")
}
