// Package foreign keeps track of the static host ports of pods that other schedulers place. Those schedulers cannot see
// assigned ports, so ours stays out of their way: it assigns no number that such a pod is waiting with, and prefers
// not to assign one that such a pod holds anywhere, since its DaemonSet or its next replica will want that too.
// For the same reason it prefers not to assign a port that a host process listens on anywhere: a new node has not yet reported its own.
package foreign

import (
	"cmp"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/utils/clock"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hostports.dev/scheduler/internal/ports/nodeconfig"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/ports/portset"
)

// settleTime is how long a pod that has been bound still counts as waiting. The scheduler's
// cache hears of the bind on its own, and may be later than this package.
const settleTime = time.Second

// Ports counts the pods that declare each port.
type Ports struct {
	// IsOurs reports whether a schedulerName is that of a profile with the plugin.
	IsOurs func(schedulerName string) bool
	// Released is called with ports that a pod has stopped waiting with.
	Released func([]podports.Holding)
	Clock    clock.WithDelayedExecution

	waiting, declared counter
}

// Withheld returns the ports of the pods that have no node yet. The caller must not change the slice.
func (p *Ports) Withheld() []podports.Holding { return p.waiting.list() }

// Avoided returns the ports of all such pods. The caller must not change the slice.
func (p *Ports) Avoided() []podports.Holding { return p.declared.list() }

// PodChanged takes every event of the pod informer, from its first list on.
func (p *Ports) PodChanged(before, after *v1.Pod) {
	if before != nil && after != nil && before.UID == after.UID && before.Spec.NodeName == after.Spec.NodeName {
		return
	}
	added, removed := p.portsOf(after), p.portsOf(before)
	namespace := cmp.Or(before, after).Namespace
	p.declared.add(namespace, added, +1)
	p.declared.add(namespace, removed, -1)
	if len(added) > 0 && p.waits(after) {
		p.waiting.add(namespace, added, +1)
	}
	if len(removed) > 0 && p.waits(before) {
		p.Clock.AfterFunc(settleTime, func() {
			p.waiting.add(namespace, removed, -1)
			p.Released(removed)
		})
	}
}

// NodeChanged takes every event of the node informer.
func (p *Ports) NodeChanged(before, after *v1.Node) {
	if before != nil && after != nil && before.Annotations[nodeconfig.ListeningKey] == after.Annotations[nodeconfig.ListeningKey] {
		return
	}
	p.declared.add(metav1.NamespaceNone, listenersOn(after), +1)
	p.declared.add(metav1.NamespaceNone, listenersOn(before), -1)
}

func listenersOn(node *v1.Node) (ports []podports.Holding) {
	if node != nil {
		listening, _ := portset.Parse(node.Annotations[nodeconfig.ListeningKey]) // a bad annotation takes its own node out
		for _, r := range listening.Ranges() {
			ports = append(ports, podports.Holding{Ports: r, Protocols: podports.AllProtocols})
		}
	}
	return ports
}

func (p *Ports) waits(pod *v1.Pod) bool {
	return pod.Spec.NodeName == "" && !p.IsOurs(pod.Spec.SchedulerName)
}

func (p *Ports) portsOf(pod *v1.Pod) (ports []podports.Holding) {
	if pod == nil || p.IsOurs(pod.Spec.SchedulerName) && pod.Annotations[podports.HandedOverKey] == "" {
		return nil
	}
	for _, h := range podports.Static(pod) {
		ports = append(ports, podports.Holding{Ports: h.Ports, Protocols: h.Protocols}) // an assigned port is on every address
	}
	return ports
}

// MustYield reports whether admission has handed the pod to us, and one of the others has been assigned one of its
// ports. It may not preempt then. Its own scheduler would not have, and any tenant with a priority could end another's pod.
func MustYield(pod *v1.Pod, others []fwk.PodInfo) bool {
	if pod.Annotations[podports.HandedOverKey] == "" {
		return false
	}
	wanted := podports.Static(pod)
	return slices.ContainsFunc(others, func(other fwk.PodInfo) bool {
		held, _ := podports.Held(other.GetPod()) // a pod with a damaged record still holds ports
		return slices.ContainsFunc(held, func(h podports.HeldPort) bool {
			return h.Source != podports.FromHostPort && slices.ContainsFunc(wanted, h.Overlaps)
		})
	})
}

// counter is a Tally that the informers and the scheduler share.
type counter struct {
	mu    sync.Mutex
	tally podports.Tally
}

func (c *counter) add(namespace string, ports []podports.Holding, n int) {
	if len(ports) > 0 {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.tally.Add(namespace, ports, n)
	}
}

func (c *counter) list() []podports.Holding {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.tally.List()
}
