package pools

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/util/sets"

	"hostports.dev/scheduler/internal/controller/loop"
	"hostports.dev/scheduler/internal/ports/podports"
)

// gauges are the metrics of each pool. In a standby they have no series.
type gauges struct {
	ready, nodes, capacity, used, exhausted *prometheus.GaugeVec
	reported                                sets.Set[string]
}

func newGauges(env loop.Env) *gauges {
	vec := func(name, help string, labels ...string) *prometheus.GaugeVec {
		return promauto.With(env.Metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
			Name: name, Help: help, ConstLabels: prometheus.Labels{"profile": env.SchedulerName},
		}, labels)
	}
	return &gauges{
		ready:     vec("hostports_pool_ready", "1 if the pool serves requests, 0 if it is invalid or overlaps an older one.", "pool"),
		nodes:     vec("hostports_pool_nodes", "Nodes that offer the pool.", "pool"),
		capacity:  vec("hostports_pool_capacity_ports", "Ports of the pool that nodes offer, held or not, in each protocol.", "pool"),
		used:      vec("hostports_pool_used_ports", "Offered ports of the pool that bound pods hold or claims keep.", "pool", "protocol"),
		exhausted: vec("hostports_pool_exhausted_nodes", "Nodes that offer the pool and have no free port in it.", "pool", "protocol"),
	}
}

// report sets the metrics of the named pools, and drops those of all others.
func (g *gauges) report(names sets.Set[string], t *tally) {
	for name := range names {
		u, ready := t.byPool[name], 0.0
		if t.table.Get(name) != nil {
			ready = 1
		}
		g.ready.WithLabelValues(name).Set(ready)
		g.nodes.WithLabelValues(name).Set(float64(u.nodes))
		g.capacity.WithLabelValues(name).Set(float64(u.capacity))
		for p, protocol := range podports.AllProtocols.Names() {
			g.used.WithLabelValues(name, string(protocol)).Set(float64(u.used[p]))
			g.exhausted.WithLabelValues(name, string(protocol)).Set(float64(u.exhausted[p]))
		}
	}
	for name := range g.reported.Difference(names) {
		for _, vec := range []*prometheus.GaugeVec{g.ready, g.nodes, g.capacity, g.used, g.exhausted} {
			vec.DeletePartialMatch(prometheus.Labels{"pool": name})
		}
	}
	g.reported = names
}
