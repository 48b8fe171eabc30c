package claims

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/workqueue"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"hostports.dev/scheduler/internal/controller/loop"
	"hostports.dev/scheduler/internal/controller/view"
	"hostports.dev/scheduler/internal/ports/claims"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/pkg/apis/config"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
)

const namespace = "red"

var terms = claims.Terms{TTL: 2 * time.Hour, NodeWait: time.Minute}

// rig is a keeper and a limiter over a fake cluster, whose pool small has ten ports. A namespace may keep 100.
type rig struct {
	*testing.T
	*keeper
	limiter *limiter
	clock   *clocktesting.FakeClock
	events  *record.FakeRecorder
	queue   loop.Queue[client.ObjectKey]
}

func newRig(t *testing.T) *rig {
	c := fake.NewClientBuilder().WithScheme(view.Scheme()).WithObjects(&v1alpha1.HostPortPool{ObjectMeta: metav1.ObjectMeta{Name: "small"}, Spec: v1alpha1.PoolSpec{Ports: "7000-7009"}}).Build()
	r := &rig{
		T: t, clock: clocktesting.NewFakeClock(time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)), events: record.NewFakeRecorder(100),
		queue: workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedItemBasedRateLimiter[client.ObjectKey]()),
	}
	t.Cleanup(r.queue.ShutDown)
	args := &config.HostPortsArgs{PoolSource: config.PoolSourceAPI}
	args.SetDefaults()
	env := loop.Env{Client: c, Live: c, Clock: r.clock, Events: r.events, Metrics: loop.Metrics{Registry: prometheus.NewRegistry()}, Args: args}
	r.keeper = &keeper{Env: env, terms: terms, memory: &memory{}}
	r.limiter = newLimiter(env, 100, r.memory)
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// waiting returns a pod with no node, and with one request unless that is "".
func waiting(name, request string) *v1.Pod {
	pod := &v1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, UID: uuid.NewUUID(), Annotations: map[string]string{}}}
	if request != "" {
		pod.Annotations[podports.RequestPrefix+"db"] = request
	}
	return pod
}

// bound returns such a pod on the node n1. These loops never compare numbers, so every pod has the port 7000.
func (r *rig) bound(name, request string) *v1.Pod {
	pod := waiting(name, request)
	requests, err := podports.Requests(pod)
	r.must(err)
	var ports []podports.Assigned
	for _, request := range requests {
		ports = append(ports, request.Assign(7000))
	}
	annotations, err := podports.BindingAnnotations(pod, "n1", podports.Addresses{}, requests, ports)
	r.must(err)
	maps.Copy(pod.Annotations, annotations)
	pod.Spec.NodeName = "n1"
	return pod
}

// add creates a pod, and tells the keeper, which does not reconcile yet.
func (r *rig) add(pod *v1.Pod) *v1.Pod {
	r.must(r.Client.Create(r.Context(), pod))
	r.podChanged(r.Context(), nil, pod, r.queue)
	return pod
}

// delete is the opposite of add.
func (r *rig) delete(pod *v1.Pod) {
	r.must(r.Client.Delete(r.Context(), pod))
	r.podChanged(r.Context(), pod, nil, r.queue)
}

// sync reconciles a name, and returns its claim or nil, and when to look again.
func (r *rig) sync(name string) (*claims.Claim, time.Duration) {
	r.Helper()
	key := client.ObjectKey{Namespace: namespace, Name: name}
	result, err := r.Reconcile(r.Context(), key)
	r.must(err)
	object, err := r.get(r.Context(), key)
	r.must(err)
	return claims.Read(object), result.RequeueAfter
}

// start adds a pod, and lets the keeper write its claim. It and stop each take a moment.
func (r *rig) start(pod *v1.Pod) *v1.Pod {
	r.clock.Step(time.Millisecond)
	r.sync(r.add(pod).Name)
	return pod
}

func (r *rig) stop(pods ...*v1.Pod) {
	for _, pod := range pods {
		r.clock.Step(time.Millisecond)
		r.delete(pod)
		r.sync(pod.Name)
	}
}

// leaves applies the limits, and fails the test unless just these claims remain.
func (r *rig) leaves(want ...string) {
	r.Helper()
	_, err := r.limiter.Reconcile(r.Context(), namespace)
	r.must(err)
	var list v1alpha1.HostPortClaimList
	r.must(r.Client.List(r.Context(), &list))
	var got []string
	for _, claim := range list.Items {
		got = append(got, claim.Name)
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		r.Errorf("the claims are %q, want %q", got, want)
	}
}
