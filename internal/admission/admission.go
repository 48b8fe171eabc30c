// Package admission owns what happens to an object on its way into the cluster: what is refused,
// what is filled in, and what its author is warned of. Its functions do no I/O. The controller
// serves them as a webhook, and the kubectl plugin calls them where it cannot ask the API server.
package admission

import (
	v1 "k8s.io/api/core/v1"

	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/ports/pools"
)

// Settings are the chart's values that bear on admission.
type Settings struct {
	SchedulerName string
	// Mutate fills in what a pod needs. Validate refuses what cannot work, and warns of likely mistakes.
	Mutate, Validate bool
	// Claims allows the option keep, for at most MaxKeptPorts ports in a pod.
	Claims       bool
	MaxKeptPorts int
	// Capacity counts a pod's ports as extended resources.
	Capacity bool
	// Probes turns a probe or hook on an assigned port into a command of the helper.
	Probes bool
	// HelperImage has the program that probes ports and renders files.
	HelperImage      string
	HelperPullPolicy v1.PullPolicy
	StaticPorts      StaticPortAction
}

// Cluster is what is known of the cluster as it bears on one pod. The zero value knows nothing, and causes no refusal or warning.
type Cluster struct {
	// Pools is nil if they cannot be read.
	Pools *pools.Table
	// Namespace is the pod's, or nil if it cannot be read.
	Namespace *v1.Namespace
	// NoAgent says that no node forwards ports to the pod network.
	NoAgent bool
	// Taken has, for each node on which one of the pod's Exposed ports is assigned or claimed, such a port.
	Taken map[string]podports.Holding
	// SchedulerLeads says that a scheduler with the plugin holds its Lease.
	SchedulerLeads bool
}

// Rules decides on one pod or workload.
type Rules struct {
	Settings
	Cluster
	// ofTemplate says that the pod is a workload's template.
	ofTemplate bool
}

// AdmitPod changes a new pod as it is to be stored, and returns the warnings for its author. An error
// refuses it. Given a pod that it has admitted before, it changes nothing.
func (r Rules) AdmitPod(pod *v1.Pod) (warnings []string, err error) {
	if r.Mutate {
		delete(pod.Annotations, podports.ToldKey) // it may be a copy, and a later webhook may have changed the labels
	}
	requests, err := podports.Requests(pod)
	if r.Validate {
		if err == nil {
			err = r.validate(pod, requests)
		}
		if err != nil {
			return nil, err
		}
	}
	m := mutation{Rules: r, pod: pod, requests: requests}
	if r.Mutate && podports.HasRequests(pod) {
		if err := checkSize(pod, requests); err != nil {
			return nil, err
		}
		m.fillIn()
	}
	if warnings, err = m.keepStaticPortsApart(); err != nil {
		return nil, err
	}
	m.markIfNotReappliable()
	if r.Validate {
		warnings = append(warnings, r.warn(pod, requests)...)
	}
	return warnings, nil
}
