package agentcheck

import (
	"sync"

	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"
)

var (
	lostAgents = metrics.NewGauge(&metrics.GaugeOpts{
		Name: "hostports_lost_agents", Help: "Nodes whose agent does not answer, apart from those whose kubelet is silent too.",
	})
	writeErrors = metrics.NewCounter(&metrics.CounterOpts{
		Name: "hostports_agent_check_errors_total", Help: "Failed attempts to ask a node's agent whether it runs, or to close a lost agent's gates.",
	})

	registerMetrics = sync.OnceFunc(func() { legacyregistry.MustRegister(lostAgents, writeErrors) })
)
