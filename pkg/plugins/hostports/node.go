package hostports

import (
	"slices"
	"sync"
	"sync/atomic"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	fwk "k8s.io/kube-scheduler/framework"

	"hostports.dev/scheduler/pkg/allocator"
	"hostports.dev/scheduler/pkg/nodeconfig"
	"hostports.dev/scheduler/pkg/podports"
)

// nodeState is what the plugin keeps for one node. It points to no Pod or Node,
// so it never keeps an outdated one in memory.
type nodeState struct {
	view  atomic.Pointer[view]
	table *nodeTable

	mu            sync.Mutex
	config        *nodeconfig.Config
	configVersion string
	pods          []podEntry // of the NodeInfo that view was built from
	reservations  []*reservation
	history       allocator.History
	pruned        bool // it has left the table, so nothing would ever forget its view
}

// podEntry saves parsing a pod again each time that its node changes.
type podEntry struct {
	uid      types.UID
	version  string
	holdings []podports.Holding
	// final is set once a valid record has been read. The pod's processes have those
	// ports whatever is done to its annotations afterwards.
	final bool
	// released is set once the pod's deletion is in the node's history.
	released bool
}

// scratch spares index its largest allocation.
var scratch = sync.Pool{New: func() any { return new([]podports.Holding) }}

// index reads a NodeInfo. It also returns the pods in it that are only nominated
// to the node. The result is cached only if info is the snapshot's current one.
func (n *nodeState) index(info fwk.NodeInfo, current bool) (v *view, nominated []*v1.Pod) {
	holdings := scratch.Get().(*[]podports.Holding)
	defer scratch.Put(holdings)
	n.mu.Lock()
	defer n.mu.Unlock()
	*holdings, nominated = n.appendHoldings((*holdings)[:0], info, current, "")
	v = &view{generation: info.GetGeneration(), Node: allocator.NewNode(n.configOf(info.Node()), *holdings)}
	if current {
		n.setView(v)
	}
	return v, nominated
}

// setView caches a view, or with nil forgets the last one. n.mu must be held.
func (n *nodeState) setView(v *view) {
	if old := n.view.Load(); old != v && !n.pruned {
		n.view.Store(v)
		n.table.views.replace(old, v)
	}
}

func (n *nodeState) configOf(node *v1.Node) *nodeconfig.Config {
	if n.config == nil || n.configVersion != node.ResourceVersion {
		n.config, n.configVersion = nodeconfig.New(node), node.ResourceVersion
	}
	return n.config
}

// appendHoldings appends what the pods in info hold, but for the pod except. If
// info is current, it also brings n.pods up to date.
func (n *nodeState) appendHoldings(holdings []podports.Holding, info fwk.NodeInfo, current bool, except types.UID) (_ []podports.Holding, nominated []*v1.Pod) {
	if n.pods == nil {
		n.pods = make([]podEntry, 0, len(info.GetPods()))
	}
	// Entries are moved to the front as their pods are met. Few pods change places
	// between generations, so the next one is nearly always there already.
	met := 0
	for _, podInfo := range info.GetPods() {
		pod := podInfo.GetPod()
		if pod.UID == except {
			continue
		}
		if pod.Spec.NodeName == "" {
			if podports.HasPorts(pod) {
				nominated = append(nominated, pod)
			}
			continue
		}
		i := met
		for i < len(n.pods) && n.pods[i].uid != pod.UID {
			i++
		}
		if i == len(n.pods) {
			if !current {
				holdings = append(holdings, n.heldBy(pod, &podEntry{uid: pod.UID})...)
				continue
			}
			n.pods = append(n.pods, podEntry{uid: pod.UID})
		}
		if i != met {
			n.pods[met], n.pods[i] = n.pods[i], n.pods[met]
		}
		holdings = append(holdings, n.heldBy(pod, &n.pods[met])...)
		met++
	}
	if current {
		// These pods have left the snapshot, perhaps before our own handler has seen them go.
		for _, entry := range n.pods[met:] {
			if !entry.released {
				n.release(entry.holdings)
			}
		}
		n.pods = slices.Delete(n.pods, met, len(n.pods))
	}
	return holdings, nominated
}

// heldBy returns the reservation of an assumed pod, or what a bound one holds.
func (n *nodeState) heldBy(pod *v1.Pod, entry *podEntry) []podports.Holding {
	if r := n.reservationFor(pod); r != nil {
		*entry = podEntry{uid: pod.UID}
		return r.holdings
	}
	if !entry.final && entry.version != pod.ResourceVersion {
		holdings, err := podports.Inspect(pod)
		*entry = podEntry{uid: pod.UID, version: pod.ResourceVersion, holdings: holdings, final: err == nil}
	}
	return entry.holdings
}

func (n *nodeState) release(holdings []podports.Holding) {
	n.history.Release(holdings, n.table.clock.Now(), n.table.remember)
}

// podDeleted starts the rest of a bound pod's ports, at the time that they were freed.
func (n *nodeState) podDeleted(pod *v1.Pod) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if i := slices.IndexFunc(n.pods, func(e podEntry) bool { return e.uid == pod.UID }); i >= 0 && n.pods[i].final {
		n.pods[i].released = true
		n.release(n.pods[i].holdings)
	} else {
		n.release(podports.Held(pod))
	}
}
