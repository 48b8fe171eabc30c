package agent

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"hostports.dev/scheduler/internal/agent/plan"
	"hostports.dev/scheduler/internal/kube/serving"
	"hostports.dev/scheduler/internal/ports/podports"
)

type metrics struct {
	registry                          *prometheus.Registry
	forwardedPorts, refusedPods       *prometheus.GaugeVec
	symmetricPorts                    prometheus.Gauge
	syncDuration                      prometheus.Histogram
	lastSync                          prometheus.Gauge
	syncErrors, repairs, deletedFlows prometheus.Counter
}

func newMetrics(forwarding func() bool) *metrics {
	const prefix = "hostports_agent_"
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	add := promauto.With(registry)
	gauge := func(name, help, label string) *prometheus.GaugeVec {
		return add.NewGaugeVec(prometheus.GaugeOpts{Name: prefix + name, Help: help}, []string{label})
	}
	counter := func(name, help string) prometheus.Counter {
		return add.NewCounter(prometheus.CounterOpts{Name: prefix + name, Help: help})
	}
	add.NewGaugeFunc(prometheus.GaugeOpts{
		Name: prefix + "forwarding", Help: "0 while the agent has been failing for so long that it has withdrawn the node's label, and otherwise 1.",
	}, func() float64 {
		if forwarding() {
			return 1
		}
		return 0
	})
	return &metrics{
		registry:       registry,
		forwardedPorts: gauge("forwarded_ports", "Host ports that are forwarded to a pod.", "protocol"),
		symmetricPorts: add.NewGauge(prometheus.GaugeOpts{Name: prefix + "symmetric_ports", Help: "Host ports from which a pod's UDP leaves the node."}),
		refusedPods:    gauge("refused_pods", "Pods with a port that the agent will not forward.", "reason"),
		syncDuration: add.NewHistogram(prometheus.HistogramOpts{
			Name: prefix + "sync_duration_seconds", Help: "Time to make a plan and apply it.", Buckets: prometheus.ExponentialBuckets(0.001, 2, 15),
		}),
		lastSync:     add.NewGauge(prometheus.GaugeOpts{Name: prefix + "last_sync_timestamp_seconds", Help: "When a plan was last applied in full."}),
		syncErrors:   counter("sync_errors_total", "Plans that could not be applied."),
		repairs:      counter("repairs_total", "Audits that found the nftables table changed by something else."),
		deletedFlows: counter("deleted_flows_total", "Stale UDP conntrack entries that were deleted."),
	}
}

func (m *metrics) observe(decided plan.Plan) {
	ports := decided.Forwards.Ports()
	for _, name := range podports.AllProtocols.Names() {
		m.forwardedPorts.WithLabelValues(string(name)).Set(float64(ports[podports.ProtocolOf(name)].Len()))
	}
	m.symmetricPorts.Set(float64(decided.Symmetric.Forwards.Ports()[podports.UDP].Len()))
	pods := map[plan.Reason]int{}
	for _, verdict := range decided.Verdicts {
		pods[verdict.Reason]++
	}
	for _, reason := range plan.Refusals {
		m.refusedPods.WithLabelValues(string(reason)).Set(float64(pods[reason]))
	}
}

// Handler serves /metrics, /healthz and /readyz.
func (a *Agent) Handler() http.Handler {
	return serving.Metrics(serving.Health(a.alive, a.ready), a.metrics.registry)
}
