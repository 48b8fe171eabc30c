package wakeup

import (
	"maps"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hostports.dev/scheduler/internal/ports/nodeconfig"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
	"hostports.dev/scheduler/test/testenv"
)

func TestVerdicts(t *testing.T) {
	w := newWorld()
	w.pools["a"] = v1alpha1.PoolSpec{Ports: "1-2", NodeSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"role": "true"}}}
	r, waiting := w.rules(), testenv.Pod("ns", "waiting", "p: udp,pool=a")
	first := func(worth bool, _ string) bool { return worth }
	concerns := func(c Concerns) bool { return c != nil && c(waiting) }
	pod := func(requests ...string) *v1.Pod {
		other := testenv.Pod("ns", "other", requests...)
		other.Spec.NodeName = "n1"
		return other
	}
	node := func(key, value string) *v1.Node {
		n := w.node.DeepCopy()
		if strings.Contains(key, "/") {
			n.Annotations[key] = value
		} else {
			n.Labels[key] = value
		}
		return n
	}
	otherPool, labelled, moved := w, w.namespace.DeepCopy(), w.node.DeepCopy()
	otherPool.pools = maps.Clone(w.pools)
	otherPool.pools["b"], labelled.Labels["team"], moved.Status.Addresses[0].Address = v1alpha1.PoolSpec{Ports: "3-9"}, "games", "192.0.2.9"
	preemptor, crowded, portless := waiting.DeepCopy(), waiting.DeepCopy(), testenv.Pod("ns", "portless")
	preemptor.Status = v1.PodStatus{NominatedNodeName: "n1", Conditions: []v1.PodCondition{{Type: v1.PodScheduled}}}
	crowded.Annotations["note"] = strings.Repeat("x", 255<<10+900)
	reserved := func(port int) []podports.Assigned {
		return []podports.Assigned{{Pool: "b", Protocols: podports.UDP, Port: port, Count: 1}}
	}

	for name, got := range map[string]bool{
		"a pod without ports leaves":       first(r.PodLeft(waiting, pod())),
		"another pool's pod leaves":        first(r.PodLeft(waiting, pod("p: udp,pool=b"))),
		"another protocol's pod leaves":    first(r.PodLeft(waiting, pod("p: tcp,pool=a"))),
		"a static port outside is freed":   first(r.PodLeft(waiting, testenv.WithHostPort(pod(), "", 80, v1.ProtocolUDP))),
		"the pod's status changes":         first(r.PodUpdated(waiting, waiting, preemptor)),
		"a node of another role comes":     first(r.NodeAdded(waiting, node("role", "web"))),
		"a node gets an unread label":      first(r.NodeUpdated(waiting, w.node, node("zone", "a"))),
		"a node gets an unread annotation": first(r.NodeUpdated(waiting, w.node, node("example.com/note", "a"))),
		"a node closes a port":             first(r.NodeUpdated(waiting, w.node, node(nodeconfig.ReservedKey, "1"))),
		"a listener outside stops":         first(r.NodeUpdated(waiting, node(nodeconfig.ListeningKey, "22"), w.node)),
		"a node widens another pool":       first(r.NodeUpdated(waiting, node(nodeconfig.PoolPrefix+"b", "3"), w.node)),
		"a node's address changes":         concerns(r.AddressesChanged(w.node, moved)),
		"another pool is edited":           concerns(r.PoolsChanged(w.table(), otherPool.table())),
		"a namespace gets an unread label": concerns(r.NamespaceChanged(w.namespace, labelled)),
		"a nominee goes on waiting":        concerns(r.NomineeChanged(preemptor, preemptor)),
		"another pool's bind fails":        concerns(r.RolledBack(pod(), reserved(3))),
	} {
		if got {
			t.Errorf("%s, and the pod is woken", name)
		}
	}
	// TestAPodThatCanFitIsWoken has the changes of the world. These are the others.
	for name, got := range map[string]bool{
		"its victim without ports leaves":                 first(r.PodLeft(preemptor, pod())),
		"a nominee whose requests are refused gives up":   first(r.PodLeft(waiting, crowded)),
		"a reserved list is mended, whatever it asks for": first(r.NodeUpdated(portless, node(nodeconfig.ReservedKey, "x"), w.node)),
		"a pool that has its static port is edited":       r.PoolsChanged(w.table(), otherPool.table())(testenv.WithHostPort(pod(), "", 3, v1.ProtocolUDP)),
		"its request changes":                             first(r.PodUpdated(waiting, pod("p: tcp"), waiting)),
		"its other annotations shrink":                    first(r.PodUpdated(waiting, crowded, waiting)),
		"its namespace is first seen":                     concerns(r.NamespaceChanged(nil, w.namespace)),
		"a nominee is bound":                              concerns(r.NomineeChanged(preemptor, pod("p: udp,pool=a"))),
		"a nominee asks for less":                         concerns(r.NomineeChanged(preemptor, portless)),
		"a port that changed pools is rolled back":        concerns(r.RolledBack(pod(), reserved(2))),
	} {
		if !got {
			t.Errorf("%s, and the pod is not woken", name)
		}
	}
}

// The nominee wants the pod's protocol, and can have it only once a pod of another protocol has left.
func TestNomineeLinksProtocols(t *testing.T) {
	waiting, linking, victim := testenv.Pod("ns", "a", "p: udp,pool=a"), testenv.Pod("ns", "b", "p: tcp+udp,pool=a"), testenv.Pod("ns", "c")
	linking.UID, victim.Spec.NodeName = "b", "n1"
	testenv.WithHostPort(testenv.WithHostPort(victim, "", 1, v1.ProtocolTCP), "", 2, v1.ProtocolTCP)
	before, after := newWorld(), newWorld()
	before.pods, after.pods = []*v1.Pod{linking, victim}, []*v1.Pod{linking}
	if worth, why := after.rules().PodLeft(waiting, victim); before.fits(waiting) || !after.fits(waiting) || !worth {
		t.Errorf("the pod fits before: %t, and after: %t. %s", before.fits(waiting), after.fits(waiting), why)
	}
}
