// Package looptest gives the unit tests of loops a fake client, clock, queue and event recorder.
package looptest

import (
	"context"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/record"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"hostports.dev/scheduler/internal/controller/loop"
	"hostports.dev/scheduler/internal/controller/view"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/pkg/apis/config"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
)

// Rig is one test's surroundings. Its pools come from objects, and it has claims.
type Rig struct {
	testing.TB
	Env   loop.Env
	Clock *clocktesting.FakeClock
	// Client is the test's own way to the objects, which Writes and Refusal do not concern.
	Client client.Client
	// Writes counts the loop's attempts to write. While Refusal is set, they fail with it.
	Writes  int
	Refusal error

	events   *record.FakeRecorder
	registry *prometheus.Registry
}

// New returns a rig that has these objects.
func New(t testing.TB, objects ...client.Object) *Rig {
	builder := fake.NewClientBuilder().WithScheme(view.Scheme()).WithObjects(objects...).WithStatusSubresource(&v1alpha1.HostPortPool{})
	for name, index := range view.PodIndexes {
		builder.WithIndex(&v1.Pod{}, name, index)
	}
	store, args := builder.Build(), &config.HostPortsArgs{PoolSource: config.PoolSourceAPI}
	args.SetDefaults()
	r := &Rig{TB: t, Client: store, Clock: clocktesting.NewFakeClock(time.Unix(1e9, 0)), events: record.NewFakeRecorder(100), registry: prometheus.NewRegistry()}
	r.Env = loop.Env{
		Client: r.counting(store), Holders: HoldersIn(t, store), Live: store, Clock: r.Clock, Events: r.events, Metrics: loop.Metrics{Registry: r.registry},
		Namespace: metav1.NamespaceSystem, SchedulerName: "hostport-scheduler", Args: args, Claims: true,
	}
	return r
}

// HoldersIn reads them from a client that has the indexes of pods.
func HoldersIn(t testing.TB, store client.Reader) view.Holders {
	return func(node string) (holders []view.Holder) {
		pods, err := view.Pods(t.Context(), store, view.OnNode(node))
		if err != nil {
			t.Fatal(err)
		}
		for _, pod := range pods {
			holders = append(holders, view.Holder{Pod: client.ObjectKeyFromObject(pod), Held: view.HeldBy(pod)})
		}
		return holders
	}
}

func (r *Rig) counting(store client.WithWatch) client.Client {
	write := func(do func() error) error {
		r.Writes++
		if r.Refusal != nil {
			return r.Refusal
		}
		return do()
	}
	return interceptor.NewClient(store, interceptor.Funcs{
		Create: func(ctx context.Context, c client.WithWatch, o client.Object, options ...client.CreateOption) error {
			return write(func() error { return c.Create(ctx, o, options...) })
		},
		Update: func(ctx context.Context, c client.WithWatch, o client.Object, options ...client.UpdateOption) error {
			return write(func() error { return c.Update(ctx, o, options...) })
		},
		Patch: func(ctx context.Context, c client.WithWatch, o client.Object, patch client.Patch, options ...client.PatchOption) error {
			return write(func() error { return c.Patch(ctx, o, patch, options...) })
		},
		SubResourcePatch: func(ctx context.Context, c client.Client, name string, o client.Object, patch client.Patch, options ...client.SubResourcePatchOption) error {
			return write(func() error { return c.SubResource(name).Patch(ctx, o, patch, options...) })
		},
	})
}

// Must ends the test on an error.
func (r *Rig) Must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// Read fills in an object that has its name.
func (r *Rig) Read(object client.Object) {
	r.Helper()
	r.Must(r.Client.Get(r.Context(), client.ObjectKeyFromObject(object), object))
}

// Events returns the events since the last call, each as "TYPE REASON MESSAGE".
func (r *Rig) Events() (events []string) {
	for len(r.events.Events) > 0 {
		events = append(events, <-r.events.Events)
	}
	return events
}

// Metric returns the value of the series with these label values, in the order of the labels' names, or -1 if there is none.
func (r *Rig) Metric(name string, labelValues ...string) float64 {
	r.Helper()
	families, err := r.registry.Gather()
	r.Must(err)
	for _, family := range families {
		for _, series := range family.GetMetric() {
			var values []string
			for _, label := range series.GetLabel() {
				values = append(values, label.GetValue())
			}
			if family.GetName() == name && slices.Equal(values, labelValues) {
				return series.GetGauge().GetValue() + series.GetCounter().GetValue()
			}
		}
	}
	return -1
}

// Queue notes the least delay with which each key was added. Its other methods must not be called.
type Queue[K comparable] struct {
	loop.Queue[K]
	Delays map[K]time.Duration
}

// NewQueue returns an empty queue.
func NewQueue[K comparable]() *Queue[K] { return &Queue[K]{Delays: map[K]time.Duration{}} }

// Add notes a key with no delay.
func (q *Queue[K]) Add(key K) { q.AddAfter(key, 0) }

// AddAfter notes a key.
func (q *Queue[K]) AddAfter(key K, delay time.Duration) {
	if least, has := q.Delays[key]; !has || delay < least {
		q.Delays[key] = delay
	}
}

// Node returns a node with the internal address 192.0.2.1.
func Node(name string) *v1.Node {
	return &v1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{v1.LabelHostname: name}, Annotations: map[string]string{}},
		Status:     v1.NodeStatus{Addresses: []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: "192.0.2.1"}}},
	}
}

// Pool returns a pool for all nodes and namespaces.
func Pool(name, ports string) *v1alpha1.HostPortPool {
	return &v1alpha1.HostPortPool{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.PoolSpec{Ports: ports}}
}

// Pod returns a waiting pod on the host network. name is "NAMESPACE/NAME", and request is the value of its only request, or "".
func Pod(name, request string) *v1.Pod {
	pod := &v1.Pod{Spec: v1.PodSpec{HostNetwork: true, Containers: []v1.Container{{Name: "main"}}}, Status: v1.PodStatus{Phase: v1.PodPending}}
	pod.Namespace, pod.Name, _ = strings.Cut(name, "/")
	pod.UID, pod.Annotations = types.UID(name), map[string]string{}
	if request != "" {
		pod.Annotations[podports.RequestPrefix+"p"] = request
	}
	return pod
}

// Bound returns a copy of a pod from Pod, as the scheduler would bind it to a node from Node.
func Bound(pod *v1.Pod, node string, firstPort int) *v1.Pod {
	requests, err := podports.Requests(pod)
	utilruntime.Must(err)
	annotations, err := podports.BindingAnnotations(pod, node, podports.Addresses{Preferred: "192.0.2.1"}, requests, []podports.Assigned{requests[0].Assign(firstPort)})
	utilruntime.Must(err)
	bound := pod.DeepCopy()
	bound.Spec.NodeName = node
	maps.Copy(bound.Annotations, annotations)
	return bound
}
