package hostports

import (
	"context"
	"fmt"
	"maps"
	"strconv"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/events"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	schedulercache "k8s.io/kubernetes/pkg/scheduler/backend/cache"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	schedulermetrics "k8s.io/kubernetes/pkg/scheduler/metrics"
	testingclock "k8s.io/utils/clock/testing"

	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/scheduler/portcache"
	"hostports.dev/scheduler/pkg/apis/config"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
	"hostports.dev/scheduler/test/testenv"
)

// rig is the plugin over the scheduler's real cache and snapshot, with no API
// server, so that a test decides exactly when each of them learns of a change.
// test/integration has the plugin in a whole scheduler.
type rig struct {
	testing.TB
	*HostPorts
	cache    schedulercache.Cache
	snapshot *schedulercache.Snapshot
	factory  informers.SharedInformerFactory
	// What is sent to these reaches the informers, and not the cache.
	podWatch, nodeWatch *watch.FakeWatcher
	clock               *testingclock.FakeClock
	args                *config.HostPortsArgs
	version             int
	// Each new node gets these.
	nodeLabels, nodeAnnotations map[string]string
}

var logger = klog.Background()

// rigHandle has the part of the framework's handle that the plugin uses.
type rigHandle struct {
	fwk.Handle
	rig *rig
}

func (h rigHandle) SnapshotSharedLister() fwk.SharedLister                 { return h.rig.snapshot }
func (h rigHandle) SharedInformerFactory() informers.SharedInformerFactory { return h.rig.factory }
func (rigHandle) ClientSet() kubernetes.Interface                          { return nil }
func (rigHandle) KubeConfig() *rest.Config                                 { return nil }
func (rigHandle) EventRecorder() events.EventRecorderLogger                { return &events.FakeRecorder{} }
func (rigHandle) NominatedPodsForNode(string) []fwk.PodInfo                { return nil }
func (rigHandle) Activate(klog.Logger, map[string]*v1.Pod)                 {}
func (rigHandle) ProfileName() string                                      { return testenv.SchedulerName }

// fakeSource lists nothing, and then watches.
type fakeSource struct{ *cache.ListWatch }

func (fakeSource) IsWatchListSemanticsUnSupported() bool { return true }

// newCluster returns a rig that has no plugin yet.
func newCluster(t testing.TB) *rig {
	schedulermetrics.Register()
	r := &rig{
		TB: t, cache: schedulercache.New(t.Context(), nil, false, false), snapshot: schedulercache.NewEmptySnapshot(),
		factory: informers.NewSharedInformerFactory(nil, 0), clock: testingclock.NewFakeClock(time.Unix(1e9, 0)),
	}
	feed := func(object, list runtime.Object) *watch.FakeWatcher {
		w := watch.NewFake()
		r.factory.InformerFor(object, func(kubernetes.Interface, time.Duration) cache.SharedIndexInformer {
			return cache.NewSharedIndexInformer(fakeSource{&cache.ListWatch{
				ListWithContextFunc:  func(context.Context, metav1.ListOptions) (runtime.Object, error) { return list, nil },
				WatchFuncWithContext: func(context.Context, metav1.ListOptions) (watch.Interface, error) { return w, nil },
			}}, object, 0, cache.Indexers{})
		})
		return w
	}
	r.podWatch, r.nodeWatch = feed(&v1.Pod{}, &v1.PodList{}), feed(&v1.Node{}, &v1.NodeList{})
	feed(&v1.Namespace{}, &v1.NamespaceList{Items: []v1.Namespace{{ObjectMeta: metav1.ObjectMeta{Name: "ns"}}}})
	r.factory.Start(t.Context().Done())
	r.factory.WaitForCacheSync(t.Context().Done())
	return r
}

func (r *rig) startPlugin(ports string) { r.startPluginWith(v1alpha1.PoolSpec{Ports: ports}) }

func (r *rig) startPluginWith(pool v1alpha1.PoolSpec) {
	r.args = &config.HostPortsArgs{Pools: []config.Pool{{Name: "default", PoolSpec: pool}}}
	r.args.SetDefaults()
	pl, err := NewFactory(Options{UnsafeWithoutTakeover: true, Clock: r.clock})(r.Context(), r.args, rigHandle{rig: r})
	r.must(err)
	r.HostPorts = pl.(*HostPorts)
	r.must(r.profile.Start())
}

// newRig returns a rig with the node n1.
func newRig(t testing.TB, ports string) *rig {
	r := newCluster(t)
	r.startPlugin(ports)
	r.addNode("n1")
	return r
}

func (r *rig) must(err error) {
	if err != nil {
		r.Helper()
		r.Fatal(err)
	}
}

func (r *rig) nextVersion() string {
	r.version++
	return strconv.Itoa(r.version)
}

func (r *rig) addNode(name string) *v1.Node {
	node := testenv.Node(name)
	node.ResourceVersion = r.nextVersion()
	maps.Copy(node.Labels, r.nodeLabels)
	maps.Copy(node.Annotations, r.nodeAnnotations)
	r.cache.AddNode(logger, node)
	r.must(r.factory.Core().V1().Nodes().Informer().GetStore().Add(node))
	r.nodeWatch.Modify(node)
	return node
}

func (r *rig) pod(requests ...string) *v1.Pod {
	version := r.nextVersion()
	pod := testenv.Pod("ns", "pod-"+version, requests...)
	pod.UID, pod.ResourceVersion = types.UID(fmt.Sprintf("%036s", version)), version
	return pod
}

func (r *rig) refresh() { r.must(r.cache.UpdateSnapshot(logger, r.snapshot)) }

func (r *rig) info(node string) fwk.NodeInfo {
	info, err := r.snapshot.Get(node)
	r.must(err)
	return info
}

// cycle is one attempt to schedule a pod.
type cycle struct {
	*rig
	pod   *v1.Pod
	state fwk.CycleState
}

// begin takes a snapshot and runs PreFilter.
func (r *rig) begin(pod *v1.Pod) cycle {
	r.refresh()
	c := cycle{r, pod, framework.NewCycleState()}
	_, status := r.PreFilter(r.Context(), c.state, pod, nil)
	r.must(status.AsError())
	return c
}

func (c cycle) fits(info fwk.NodeInfo) bool {
	return c.Filter(c.Context(), c.state, c.pod, info).IsSuccess()
}

// fits reports whether a new pod with these requests passes Filter on n1.
func (r *rig) fits(requests ...string) bool { return r.begin(r.pod(requests...)).fits(r.info("n1")) }

// again starts another cycle with the same demand, and takes no snapshot.
func (c cycle) again() {
	c.profile.Ports.Begin(c.state, c.pod.Namespace, portcache.CycleOf(c.state).Demand, c.args)
}

// reserve assumes the pod, as the scheduler does, and runs Reserve.
func (c cycle) reserve(node string) cycle {
	c.pod = c.pod.DeepCopy()
	c.pod.Spec.NodeName = node
	c.must(c.cache.AssumePod(logger, c.pod))
	c.must(c.Reserve(c.Context(), c.state, c.pod, node).AsError())
	return c
}

// confirm tells the cache that the reserved pod is bound, and returns it.
func (c cycle) confirm() *v1.Pod {
	pod := c.bound(c.pod, c.pod.Spec.NodeName, portcache.CycleOf(c.state).Ports)
	c.must(c.cache.AddPod(logger, pod))
	return pod
}

// bound returns the pod as the API server has it after a bind.
func (r *rig) bound(pod *v1.Pod, node string, ports []podports.Assigned) *v1.Pod {
	pod = pod.DeepCopy()
	pod.Spec.NodeName, pod.ResourceVersion = node, r.nextVersion()
	if len(ports) > 0 {
		requests, err := podports.Requests(pod)
		r.must(err)
		annotations, err := podports.BindingAnnotations(pod, node, podports.Addresses{Preferred: "192.0.2.1", IPv4: "192.0.2.1"}, requests, ports)
		r.must(err)
		for key, value := range annotations {
			pod.Annotations[key] = value
		}
	}
	return pod
}
