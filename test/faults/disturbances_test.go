package faults

import (
	"fmt"
	"syscall"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"hostports.dev/scheduler/test/testenv"
)

// The disturbances of a round. Each puts the cluster back as it found it.

// changeLeader ousts the leader with binds in flight, which arrive while its successor starts.
func (r *rig) changeLeader(how ouster) {
	trap := &trap{}
	release := trap.gate.Shut()
	defer release()
	r.injector.trap.Store(trap)
	defer r.injector.trap.Store(nil)
	r.await(func() error { return unless(trap.leader.Load() != nil, "no replica binds") })

	before := r.history.totals().leaders
	r.injector.count("leader: " + how.name)
	resume := how.oust(trap.leader.Load())
	defer resume()
	r.await(func() error { return unless(r.history.totals().leaders > before, "no replica takes over") })
}

// killAtRandom kills the leader, and then both replicas at some point of the takeover.
func (r *rig) killAtRandom() {
	r.changeLeader(terminated)
	r.hold(0, 1500*time.Millisecond)
	r.injector.count("both replicas killed during a takeover")
	for _, replica := range r.replicas {
		replica.signal(syscall.SIGKILL)
		replica.awaitExit()
	}
}

func (r *rig) restartAPIServer() {
	r.injector.count("API server restarted")
	testenv.Must(r.t, r.cluster.RestartAPIServer(r.t.Context()))
}

func (r *rig) resetConnections() {
	r.injector.count("all connections reset")
	for _, replica := range r.replicas {
		replica.ResetConnections()
	}
}

func (r *rig) delayWatch() { r.holdPodEvents("pod watch late", func(*replica) {}) }

func (r *rig) cutWatch() { r.holdPodEvents("pod watch cut", (*replica).CutPodWatches) }

func (r *rig) expireWatch() { r.holdPodEvents("pod watch expired", (*replica).ExpirePodWatches) }

func (r *rig) holdPodEvents(fault string, then func(*replica)) {
	r.injector.count(fault)
	for _, replica := range r.replicas {
		defer replica.PodEvents.Shut()()
	}
	r.hold(100*time.Millisecond, time.Second)
	for _, replica := range r.replicas {
		then(replica)
	}
}

// replaceNode leaves the node's pods in place, as happens when a kubelet registers again.
func (r *rig) replaceNode() {
	r.injector.count("node removed and added back")
	i := r.random.IntN(r.nodes)
	testenv.Eventually(r.t, func() error {
		return ignore(apierrors.IsNotFound, r.cluster.Client.CoreV1().Nodes().Delete(r.t.Context(), nodeName(i), metav1.DeleteOptions{}))
	})
	r.hold(0, 500*time.Millisecond)
	r.addNode(i)
}

// editPool takes ports out of a pool while pods hold them, and puts them back.
func (r *rig) editPool() {
	r.injector.count("pool shrunk and restored")
	name := pick(r.random, "default", "media")
	pool := pools[name]
	r.setPool(name, pool.First+r.random.IntN(4), pool.Last-1-r.random.IntN(3))
	r.hold(100*time.Millisecond, time.Second)
	r.setPool(name, pool.First, pool.Last)
}

func (r *rig) hold(least, most time.Duration) { pause(r.t.Context(), between(r.random, least, most)) }

func nodeName(i int) string { return fmt.Sprintf("node-%d", i) }

func (r *rig) addNode(i int) {
	node := testenv.Node(nodeName(i))
	node.Labels["hostports.dev/forwarding"] = "true"
	testenv.Eventually(r.t, func() error {
		_, err := r.cluster.Client.CoreV1().Nodes().Create(r.t.Context(), node, metav1.CreateOptions{})
		return ignore(apierrors.IsAlreadyExists, err)
	})
}

func (r *rig) setPool(name string, first, last int) {
	pool := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "hostports.dev/v1alpha1",
		"kind":       "HostPortPool",
		"metadata":   map[string]any{"name": name},
		"spec":       map[string]any{"ports": fmt.Sprintf("%d-%d", first, last)},
	}}
	r.await(func() error { return testenv.Apply(r.t.Context(), r.cluster.Config, pool) })
}
