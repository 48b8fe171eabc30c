//go:build e2e

package e2e

import (
	"fmt"
	"net"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"

	"hostports.dev/scheduler/test/e2e/echo"
	"hostports.dev/scheduler/test/testenv"
)

// expose creates a NodePort Service that leads port 80, in TCP and UDP, to the port "game" of an app's pods.
func expose(t *testing.T, namespace, app string) *v1.Service {
	t.Helper()
	service, err := cluster.Client.CoreV1().Services(namespace).Create(t.Context(), &v1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: app},
		Spec: v1.ServiceSpec{
			Type: v1.ServiceTypeNodePort, Selector: map[string]string{"app": app}, IPFamilyPolicy: new(v1.IPFamilyPolicyPreferDualStack),
			Ports: []v1.ServicePort{
				{Name: "tcp", Port: 80, TargetPort: intstr.FromString("game")},
				{Name: "udp", Port: 80, TargetPort: intstr.FromString("game"), Protocol: v1.ProtocolUDP},
			},
		},
	}, metav1.CreateOptions{})
	testenv.Must(t, err)
	return service
}

// reachEach asks until each of the pods has answered. Nobody else may.
func reachEach(t *testing.T, network, address string, pods ...*v1.Pod) {
	t.Helper()
	reachEachBy(t, func() (echo.Answer, error) { return echo.Ask(network, address) }, pods)
}

func reachEachBy(t *testing.T, ask func() (echo.Answer, error), pods []*v1.Pod) {
	t.Helper()
	want, got := sets.New[string](), sets.New[string]()
	for _, pod := range pods {
		want.Insert(pod.Name)
	}
	testenv.Eventually(t, func() error {
		answer, err := ask()
		if err == nil && !want.Has(answer.Server) {
			t.Fatalf("%s answered, and is none of %v", answer.Server, sets.List(want))
		}
		if err == nil && !got.Insert(answer.Server).Equal(want) {
			return fmt.Errorf("%v have not answered", sets.List(want.Difference(got)))
		}
		return err
	})
}

func TestServiceReachesEveryReplica(t *testing.T) {
	ns := namespace(t)
	client := start(t, server(ns, "client", podNetwork, "7777", "relay: 7777/tcp"))[0]
	relay := nodeOf(client).endpoints(portOf(t, client, "relay"))[0]
	for app, onHost := range map[string]bool{"on-host": hostNetwork, "on-pods": podNetwork} {
		service, pods := expose(t, ns, app), deploy(t, server(ns, app, onHost, "$(HOSTPORT_GAME)", "game: tcp+udp"), 2)
		for i, network := range networks {
			for _, address := range service.Spec.ClusterIPs {
				reachEachBy(t, func() (echo.Answer, error) { return echo.AskVia(relay, network, net.JoinHostPort(address, "80")) }, pods)
			}
			for _, node := range workers {
				for _, endpoint := range node.endpoints(int(service.Spec.Ports[i].NodePort))[:len(service.Spec.ClusterIPs)] {
					reachEach(t, network, endpoint, pods...)
				}
			}
		}
		_, err := cluster.Client.CoreV1().Services(ns).Patch(t.Context(), app, types.MergePatchType, []byte(`{"spec":{"externalTrafficPolicy":"Local"}}`), metav1.PatchOptions{})
		testenv.Must(t, err)
		// kube-proxy takes a moment to follow, and until it has the other node's pods answer too.
		endpoint, local := workers[0].endpoints(int(service.Spec.Ports[0].NodePort))[0], list(t, ns, "worker=0,app="+app)
		testenv.Eventually(t, func() error {
			for range 30 {
				if answer, err := echo.Ask("tcp", endpoint); answer.Server != local[0].Name && answer.Server != local[1].Name {
					return fmt.Errorf("with a local traffic policy: %+v, %w", answer, err)
				}
			}
			return nil
		})
	}
}

// Both Deployments roll at the same time, so that they meet the same machine.
func TestRollingUpdateLosesNoMoreThanDeclaredPorts(t *testing.T) {
	const replicas = 3
	ns := namespace(t)
	declared, assigned := server(ns, "declared", podNetwork, "7777"), server(ns, "assigned", hostNetwork, "$(HOSTPORT_GAME)", "game: tcp+udp")
	declared.Spec.Containers[0].Ports = []v1.ContainerPort{{Name: "game", ContainerPort: 7777}}
	assigned.Spec.Containers[0].ReadinessProbe = declared.Spec.Containers[0].ReadinessProbe.DeepCopy()
	assigned.Spec.Containers[0].ReadinessProbe.TCPSocket.Port = intstr.FromString("game")
	deployments := cluster.Client.AppsV1().Deployments(ns)
	var lost [2]atomic.Int64
	var finish [2]func() (int, error)
	for i, pod := range []*v1.Pod{declared, assigned} {
		pod.Spec.Containers[0].Lifecycle = &v1.Lifecycle{PreStop: &v1.LifecycleHandler{Sleep: &v1.SleepAction{Seconds: 4}}}
		deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: pod.Name}, Spec: appsv1.DeploymentSpec{Replicas: new(int32(replicas))}}
		deployment.Spec.Selector, deployment.Spec.Template = templateOf(pod)
		_, err := deployments.Create(t.Context(), deployment, metav1.CreateOptions{})
		testenv.Must(t, err)
		endpoint := workers[0].endpoints(int(expose(t, ns, pod.Name).Spec.Ports[0].NodePort))[0]
		reachEach(t, "tcp", endpoint, awaitReady(t, ns, "app="+pod.Name, replicas)...)
		finish[i] = repeat(t, 5*time.Millisecond, func() error {
			if _, err := echo.Ask("tcp", endpoint); err != nil {
				lost[i].Add(1)
			}
			return nil
		})
	}
	for _, app := range []string{"declared", "assigned"} {
		_, err := deployments.Patch(t.Context(), app, types.MergePatchType, []byte(`{"spec":{"template":{"metadata":{"labels":{"version":"2"}}}}}`), metav1.PatchOptions{})
		testenv.Must(t, err)
	}
	awaitReady(t, ns, "version=2", 2*replicas)
	awaitReady(t, ns, "", 2*replicas)
	var counts [2]string
	for i := range finish {
		sent, _ := finish[i]() // the losses are counted instead
		counts[i] = strconv.FormatInt(lost[i].Load(), 10) + " of " + strconv.Itoa(sent)
	}
	if t.Logf("declared ports lost %s requests, and assigned ones %s", counts[0], counts[1]); lost[1].Load() > lost[0].Load() {
		t.Error("assigned ports lost more")
	}
}
