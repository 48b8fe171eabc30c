package loop

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// Metrics adds metrics to the controller's registry. Its methods put hostports_controller_ before each name.
type Metrics struct{ Registry prometheus.Registerer }

func (m Metrics) factory() promauto.Factory {
	return promauto.With(prometheus.WrapRegistererWithPrefix("hostports_controller_", m.Registry))
}

// Errors adds a loop's count of errors.
func (m Metrics) Errors(loop string) prometheus.Counter {
	return m.Counter("sync_errors_total", "Attempts that failed, other than through an outdated cache.", prometheus.Labels{"loop": loop})
}

// Gauge adds a gauge that is read at each scrape.
func (m Metrics) Gauge(name, help string, labels prometheus.Labels, read func() int) {
	m.factory().NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help, ConstLabels: labels}, func() float64 { return float64(read()) })
}

// Counter adds a counter.
func (m Metrics) Counter(name, help string, labels prometheus.Labels) prometheus.Counter {
	return m.factory().NewCounter(prometheus.CounterOpts{Name: name, Help: help, ConstLabels: labels})
}

// Counters adds a counter for each value of some labels.
func (m Metrics) Counters(name, help string, labels ...string) *prometheus.CounterVec {
	return m.factory().NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
}
