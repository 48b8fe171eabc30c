//go:build perf

package perf

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"

	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/sandbox/controlplane"
	"hostports.dev/scheduler/test/testenv"
)

// runningPod returns ready pod number i of an app. Its port "game" is either assigned, with a number of its own, or declared.
func runningPod(i, nodes int, app string, assigned bool) *v1.Pod {
	pod := testenv.Pod(namespace, fmt.Sprintf("pod-%06d", i))
	pod.UID, pod.Labels = uuid.NewUUID(), map[string]string{"app": app, "pod-template-hash": "5754fbcfbb", "app.kubernetes.io/part-of": "games"}
	pod.Spec.NodeName, pod.Spec.HostNetwork = nodeName(i%nodes), false
	address := fmt.Sprintf("10.%d.%d.%d", 1+i>>16, i>>8&255, i&255)
	pod.Status = v1.PodStatus{Phase: v1.PodRunning, PodIP: address, PodIPs: []v1.PodIP{{IP: address}}, Conditions: []v1.PodCondition{{Type: v1.PodReady, Status: v1.ConditionTrue}}}
	if !assigned {
		pod.Spec.Containers[0].Ports = []v1.ContainerPort{{Name: "game", ContainerPort: 7777}}
		return pod
	}
	pod.Annotations[podports.RequestPrefix+"game"] = "tcp"
	requests, _ := podports.Requests(pod)
	pod.Annotations, _ = podports.BindingAnnotations(pod, pod.Spec.NodeName, podports.Addresses{Preferred: "192.0.2.1"}, requests, []podports.Assigned{requests[0].Assign(20000 + (i+i/10000)%10000)}) // no two on a node are alike
	pod.Annotations[podports.RequestPrefix+"game"] = "tcp"
	return pod
}

// storePods writes pods straight to etcd, which takes a tenth of the time that creating, binding and starting them would.
func (c bench) storePods(n int, pod func(i int) *v1.Pod) {
	etcd, err := clientv3.New(clientv3.Config{Endpoints: []string{c.EtcdMembers[0].URL}, Logger: zap.NewNop()})
	testenv.Must(c.b, err)
	encoder := scheme.Codecs.EncoderForVersion(protobuf.NewSerializer(scheme.Scheme, scheme.Scheme), v1.SchemeGroupVersion)
	c.each(n, func(ctx context.Context, i int) error {
		var data bytes.Buffer
		pod := pod(i)
		if err := encoder.Encode(pod, &data); err != nil {
			return err
		}
		_, err := etcd.Put(ctx, "/registry/pods/"+pod.Namespace+"/"+pod.Name, data.String())
		return err
	})
	testenv.Must(c.b, etcd.Close())
}

func (c bench) addService(app string) {
	_, err := c.Client.CoreV1().Services(namespace).Create(c.b.Context(), &v1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: app},
		Spec:       v1.ServiceSpec{Selector: map[string]string{"app": app}, Ports: []v1.ServicePort{{Port: 80, TargetPort: intstr.FromString("game")}}},
	}, metav1.CreateOptions{})
	testenv.Must(c.b, err)
}

// awaitEndpoints returns once so many endpoints have a port, and gives the version of that list.
func (c bench) awaitEndpoints(want int) (version string) {
	testenv.Must(c.b, wait.PollUntilContextTimeout(c.b.Context(), 3*time.Second, 10*time.Minute, true, func(ctx context.Context) (bool, error) {
		list, err := c.Client.DiscoveryV1().EndpointSlices(namespace).List(ctx, metav1.ListOptions{})
		got := 0
		for _, slice := range list.Items {
			got += len(slice.Endpoints) * len(slice.Ports)
		}
		version = list.ResourceVersion
		return got == want, err
	}))
	return version
}

// served is a cluster with one Service, and the controllers that publish it. Kubernetes' own runs on both kinds, at our client rate.
type served struct {
	bench
	processes []*controlplane.Process
	slices    watch.Interface
	// ourWrites counts the changes of our slices.
	ourWrites int
}

func serve(c bench, pods int) *served {
	const nodes = 100
	c.addNodes(nodes, 1)
	c.storePods(pods, func(i int) *v1.Pod { return runningPod(i, nodes, "game", c.installed) })
	c.addService("game")
	s := &served{bench: c, processes: append(c.Processes(), c.RunControllerManager(c.b, "endpointslice", "--kube-api-qps=500", "--kube-api-burst=1000"))}
	if c.installed {
		s.processes = append(s.processes, c.controller.Process)
	}
	var err error
	s.slices, err = c.Client.DiscoveryV1().EndpointSlices(namespace).Watch(c.b.Context(), metav1.ListOptions{ResourceVersion: c.awaitEndpoints(pods)})
	testenv.Must(c.b, err)
	return s
}

// setReady changes a pod's readiness, and returns how long it takes until a slice with a port says so.
func (s *served) setReady(i int, ready v1.ConditionStatus) time.Duration {
	name, start := fmt.Sprintf("pod-%06d", i), time.Now()
	_, err := s.Client.CoreV1().Pods(namespace).Patch(s.b.Context(), name, types.MergePatchType, fmt.Appendf(nil, `{"status":{"conditions":[{"type":"Ready","status":%q}]}}`, ready), metav1.PatchOptions{}, "status")
	testenv.Must(s.b, err)
	for event := range s.slices.ResultChan() {
		slice := event.Object.(*discoveryv1.EndpointSlice)
		if slice.Labels[discoveryv1.LabelManagedBy] == "controller.hostports.dev" {
			s.ourWrites++
		}
		if len(slice.Ports) > 0 && slices.ContainsFunc(slice.Endpoints, func(e discoveryv1.Endpoint) bool {
			return e.TargetRef.Name == name && *e.Conditions.Ready == (ready == v1.ConditionTrue)
		}) {
			return time.Since(start)
		}
	}
	s.b.Fatal("the watch has ended")
	return 0
}

// BenchmarkService changes one pod at a time, in each cluster in turn. The pause lets Kubernetes'
// own controller finish with a change in our cluster too, where nothing waits for it.
func BenchmarkService(b *testing.B) {
	const changes = 100
	for _, pods := range []int{100, 5000} {
		clusters := []*served{serve(newStock(b), pods), serve(newInstalled(b), pods)}
		for repeat := range *repeats {
			var times [2][]time.Duration
			before := [...]time.Duration{cpu(b, clusters[0].processes...), cpu(b, clusters[1].processes...)}
			for i := range changes {
				for j, s := range clusters {
					times[j] = append(times[j], s.setReady(i/2*pods/changes, [...]v1.ConditionStatus{v1.ConditionFalse, v1.ConditionTrue}[i%2]))
					time.Sleep(max(0, times[0][i]-times[j][i]))
				}
			}
			for j, s := range clusters {
				slices.Sort(times[j])
				report(b, fmt.Sprintf("pods=%d/latency/%s", pods, s.name()), repeat, times[j][changes*99/100-1].Seconds(), "s")
				report(b, fmt.Sprintf("pods=%d/cpu/%s", pods, s.name()), repeat, (cpu(b, s.processes...)-before[j]).Seconds()/changes, "s")
			}
			report(b, fmt.Sprintf("pods=%d/writes/ours", pods), repeat, float64(clusters[1].ourWrites)/changes, "slices")
			clusters[1].ourWrites = 0
		}
	}
}

// peakMiB returns the most memory that a process has had resident.
func peakMiB(b *testing.B, process *controlplane.Process) float64 {
	proc, err := procfs.NewProc(process.Pid)
	testenv.Must(b, err)
	status, err := proc.NewStatus()
	testenv.Must(b, err)
	return float64(status.VmHWM) / (1 << 20)
}

// BenchmarkControllerMemory has a controller publish 15,000 of 150,000 pods in 150 Services. A second then takes over, and must write nothing.
func BenchmarkControllerMemory(b *testing.B) {
	const nodes, pods, services = 5000, 150_000, 150
	c := newInstalled(b)
	c.controller.Shutdown()
	c.addNodes(nodes, 1)
	c.storePods(pods, func(i int) *v1.Pod {
		if i < pods/10 {
			return runningPod(i, nodes, fmt.Sprint("game-", i%services), true)
		}
		return runningPod(i, nodes, "other", false)
	})
	for i := range services {
		c.addService(fmt.Sprint("game-", i))
	}
	for repeat := range 2 {
		controller := c.RunInstalledController(b)
		c.awaitEndpoints(pods / 10)
		controller.AwaitMetrics(b, `working{loop="endpoints"} 1`)
		c.awaitIdle(scheduler{Process: controller.Process})
		report(b, "peak", repeat, peakMiB(b, controller.Process), "MiB")
		controller.Shutdown()
	}
	writes := 0.0
	for _, sample := range c.metric(c.Config, "apiserver_request_total") {
		if verb := sample.Metric["verb"]; sample.Metric["resource"] == "endpointslices" && (verb == "PUT" || verb == "DELETE" || verb == "POST" && sample.Metric["code"] == "201") {
			writes += float64(sample.Value)
		}
	}
	if writes != pods/10 {
		b.Errorf("%.0f slices were written, want each once", writes)
	}
}
