package prom

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
)

// Config configures Metrics. Its zero value works.
type Config struct {
	// Prefix and an underscore go before every name. Default: none.
	Prefix string
	// MaxLabelValues bounds each label that takes free text. Default: 100.
	MaxLabelValues int
}

// Metrics is a prometheus.Collector. It is safe for concurrent use, and its
// methods may be called many times: hooks with equal labels share their series.
type Metrics struct {
	cfg Config

	mu       sync.Mutex // guards the fields below
	families map[string]prometheus.Collector
	values   map[string]map[string]bool // seen so far, by kind of label
	samplers map[watched]func()         // each sets gauges before a scrape
}

// watched names something that is read at each scrape.
type watched struct{ kind, name string }

var validPrefix = regexp.MustCompile(`^([a-zA-Z_][a-zA-Z0-9_]*)?$`)

// New returns Metrics that have yet to be registered.
func New(cfg Config) (*Metrics, error) {
	if !validPrefix.MatchString(cfg.Prefix) {
		return nil, fmt.Errorf("prom: Config.Prefix is %q; it must be letters, digits and underscores, with no digit first", cfg.Prefix)
	}
	if cfg.MaxLabelValues < 0 {
		return nil, fmt.Errorf("prom: Config.MaxLabelValues is %d; it must not be negative", cfg.MaxLabelValues)
	}
	cfg.Prefix, cfg.MaxLabelValues = strings.TrimSuffix(cfg.Prefix, "_"), cmp.Or(cfg.MaxLabelValues, 100)
	return &Metrics{
		cfg:      cfg,
		families: map[string]prometheus.Collector{},
		values:   map[string]map[string]bool{},
		samplers: map[watched]func(){},
	}, nil
}

// Describe sends nothing, which makes the collector an unchecked one.
func (*Metrics) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (m *Metrics) Collect(out chan<- prometheus.Metric) {
	m.mu.Lock()
	samplers := slices.Collect(maps.Values(m.samplers))
	families := slices.Collect(maps.Values(m.families))
	m.mu.Unlock()
	for _, sample := range samplers {
		sample()
	}
	for _, f := range families {
		f.Collect(out)
	}
}

func (m *Metrics) watch(kind, name string, sample func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.samplers[watched{kind, name}] = sample
}

func family[C prometheus.Collector](m *Metrics, name string, create func() C) C {
	m.mu.Lock()
	defer m.mu.Unlock()
	f, ok := m.families[name].(C)
	if !ok {
		f = create()
		m.families[name] = f
	}
	return f
}

func (m *Metrics) counter(name, help string, labels ...string) *prometheus.CounterVec {
	return family(m, name, func() *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Namespace: m.cfg.Prefix, Name: name, Help: help}, labels)
	})
}

func (m *Metrics) gauge(name, help string, labels ...string) *prometheus.GaugeVec {
	return family(m, name, func() *prometheus.GaugeVec {
		return prometheus.NewGaugeVec(prometheus.GaugeOpts{Namespace: m.cfg.Prefix, Name: name, Help: help}, labels)
	})
}

// durations spans a runtime call of a millisecond and an attach of ten minutes.
func (m *Metrics) durations(name, help string, labels ...string) *prometheus.HistogramVec {
	buckets := slices.Concat([]float64{0.001}, prometheus.DefBuckets, []float64{30, 60, 120, 300, 600})
	return m.histogram(name, help, buckets, labels...)
}

func (m *Metrics) histogram(name, help string, buckets []float64, labels ...string) *prometheus.HistogramVec {
	return family(m, name, func() *prometheus.HistogramVec {
		opts := prometheus.HistogramOpts{Namespace: m.cfg.Prefix, Name: name, Help: help, Buckets: buckets}
		return prometheus.NewHistogramVec(opts, labels)
	})
}

// bounded returns value, or "other" once this kind of label has had its fill.
func (m *Metrics) bounded(kind, value string) string {
	value = strings.ToValidUTF8(value, "\uFFFD") // the client panics on anything else
	m.mu.Lock()
	defer m.mu.Unlock()
	seen := m.values[kind]
	if seen == nil {
		seen = map[string]bool{}
		m.values[kind] = seen
	}
	if !seen[value] && len(seen) >= m.cfg.MaxLabelValues {
		return "other"
	}
	seen[value] = true
	return value
}

func result(err error) string {
	switch {
	case err == nil:
		return "success"
	case errors.Is(err, context.DeadlineExceeded):
		return "timeout"
	case errors.Is(err, context.Canceled):
		return "canceled"
	}
	return "error"
}

func setBool(g prometheus.Gauge, on bool) {
	if on {
		g.Set(1)
	} else {
		g.Set(0)
	}
}
