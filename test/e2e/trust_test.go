//go:build e2e

package e2e

import (
	"crypto/tls"
	"fmt"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"hostports.dev/scheduler/internal/ports/nodeconfig"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/ports/portset"
	"hostports.dev/scheduler/test/testenv"
)

func TestHostDaemonInsideThePool(t *testing.T) {
	ns, node := namespace(t), workers[0]
	addPool(t, "e2e", "17000-17002")
	// To Kubernetes, a port that a hostNetwork pod does not declare is any host process's.
	daemon := start(t, on(server(ns, "daemon", hostNetwork, "17001"), node))[0]
	testenv.Eventually(t, func() error { return listens(t, node, "17000-17002", "17001") })

	pods := start(t,
		on(server(ns, "forwarded", podNetwork, "8080", "web: 8080/tcp+udp,pool=e2e"), node),
		on(server(ns, "on-host", hostNetwork, "$(HOSTPORT_WEB)", "web: tcp+udp,pool=e2e"), node),
	)
	third := cluster.Create(t, on(server(ns, "third", podNetwork, "8080", "web: 8080/tcp+udp,pool=e2e"), node))
	cluster.Pending(t, third, "e2e")
	testenv.Must(t, reaches(daemon, 17001, 17001))
	testenv.Must(t, reaches(pods[0], portOf(t, pods[0], "web"), 8080))
	testenv.Eventually(t, func() error { return reaches(pods[1], portOf(t, pods[1], "web"), portOf(t, pods[1], "web")) })

	stop(t, daemon)
	testenv.Must(t, reaches(cluster.Await(t, third, isReady), 17001, 8080))
	testenv.Must(t, listens(t, node, "17000-17002", "")) // the hostNetwork pod's socket is not listed
}

// listens compares the part of the node's listening annotation that lies within some ports.
func listens(t *testing.T, node worker, within, want string) error {
	listening := nodeconfig.New(getNode(t, node.name)).Listening
	if got := listening.Set.Intersect(portset.MustParse(within)).String(); listening.Err == nil && got != want {
		return fmt.Errorf("node %s listens on %q, want %q", node.name, got, want)
	}
	return listening.Err
}

// misbind gives a new pod a port as a faulty scheduler would. The chart's
// policies let nobody else write a record.
func misbind(t *testing.T, namespace, name string, node worker, port int) *v1.Pod {
	t.Helper()
	pod := server(namespace, name, podNetwork, "8080", "web: 8080/tcp+udp")
	// This keeps the real scheduler from placing the pod, and the kubelet does not check it.
	pod.Spec.Affinity.PodAffinity = &v1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []v1.PodAffinityTerm{
		{TopologyKey: v1.LabelHostname, LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "absent"}}},
	}}
	pod = cluster.Create(t, pod)
	request, err := podports.ParseRequest("web", "8080/tcp+udp")
	testenv.Must(t, err)
	annotations, err := podports.BindingAnnotations(pod, node.name, podports.Addresses{}, []podports.Request{request}, []podports.Assigned{request.Assign(port)})
	testenv.Must(t, err)

	lease, err := cluster.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Get(t.Context(), "hostport-scheduler", metav1.GetOptions{})
	testenv.Must(t, err)
	config := rest.CopyConfig(cluster.Config)
	config.Impersonate.UserName = "system:serviceaccount:" + testenv.ChartNamespace + ":hostport-scheduler"
	testenv.Must(t, kubernetes.NewForConfigOrDie(config).CoreV1().Pods(namespace).Bind(t.Context(), &v1.Binding{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: annotations},
		Target:     v1.ObjectReference{Kind: "Node", Name: node.name},
	}, metav1.CreateOptions{FieldManager: "hostports-leader:" + *lease.Spec.HolderIdentity}))
	return pod
}

// awaitRefusal returns once the pod runs, and is unready for this reason alone.
func awaitRefusal(t *testing.T, pod *v1.Pod, reason string) {
	t.Helper()
	cluster.Await(t, pod, hasCondition(v1.ContainersReady, v1.ConditionTrue, ""))
	cluster.Await(t, pod, hasCondition(podports.ForwardedGate, v1.ConditionFalse, reason))
	cluster.Await(t, pod, hasCondition(v1.PodReady, v1.ConditionFalse, "ReadinessGatesNotReady"))
	t.Log(cluster.Event(t, pod, "HostPortNotForwarded"))
}

func TestRecordCannotTakeTheKubeletsPort(t *testing.T) {
	node := workers[0]
	port := int(getNode(t, node.name).Status.DaemonEndpoints.KubeletEndpoint.Port)
	awaitRefusal(t, misbind(t, namespace(t), "wrong", node, port), "HostListens")
	// The test's server speaks no TLS, so any handshake is the kubelet's.
	conn, err := tls.Dial("tcp", node.endpoints(port)[0], &tls.Config{InsecureSkipVerify: true})
	testenv.Must(t, err)
	testenv.Must(t, conn.Close())
}

func TestOlderClaimWins(t *testing.T) {
	ns, node := namespace(t), workers[0]
	older := start(t, on(server(ns, "older", podNetwork, "8080", "web: 8080/tcp+udp"), node))[0]
	port := portOf(t, older, "web")
	check := watchLoss(t, older, port, 8080)

	newer := misbind(t, ns, "newer", node, port)
	awaitRefusal(t, newer, "Clash")
	testenv.Must(t, reaches(older, port, 8080))
	check()

	stop(t, older)
	testenv.Must(t, reaches(cluster.Await(t, newer, isReady), port, 8080))
}
