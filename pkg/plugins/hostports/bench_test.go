package hostports

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/feature"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/nodeports"

	"hostports.dev/scheduler/internal/ports/nodeconfig"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
	"hostports.dev/scheduler/test/testenv"
)

// The pool is 10,000 ports from poolStart.
const (
	benchPool = "20000-29999"
	poolStart = 20000
)

// fill adds nodes, each with pods that holder makes from a shuffle of the pool.
func (r *rig) fill(nodes, pods int, holder func(node string, shuffled []int, i int) *v1.Pod) []fwk.NodeInfo {
	random := rand.New(rand.NewPCG(1, 1))
	shuffled := random.Perm(10000)
	store := r.factory.Core().V1().Pods().Informer().GetStore()
	for n := range nodes {
		node, offset := r.addNode(fmt.Sprintf("node-%05d", n)), random.IntN(8000)
		for i := range pods {
			pod := holder(node.Name, shuffled[offset:], i)
			r.must(r.cache.AddPod(logger, pod))
			r.must(store.Add(pod))
		}
	}
	r.refresh()
	infos, err := r.snapshot.List()
	r.must(err)
	return infos
}

// staticHolder holds its port in a way that NodePorts can see too.
func (r *rig) staticHolder(node string, shuffled []int, i int) *v1.Pod {
	return r.bound(testenv.WithHostPort(r.pod(), "", int32(poolStart+shuffled[i]), v1.ProtocolUDP), node, nil)
}

func (r *rig) dynamicHolder(ports int) func(string, []int, int) *v1.Pod {
	return func(node string, shuffled []int, i int) *v1.Pod {
		pod, assigned := r.pod(), make([]podports.Assigned, ports)
		for p := range assigned {
			name := fmt.Sprint("p", p)
			pod.Annotations[podports.RequestPrefix+name] = "udp"
			assigned[p] = podports.Assigned{Name: name, Pool: "default", Protocols: podports.UDP, Port: poolStart + shuffled[i*ports+p], Count: 1}
		}
		return r.bound(pod, node, assigned)
	}
}

type filterPlugin interface {
	fwk.PreFilterPlugin
	fwk.FilterPlugin
}

// BenchmarkFilter cycles over 5,000 nodes with 30 port-holding pods each, so that
// it pays for cache misses as a real cycle does.
func BenchmarkFilter(b *testing.B) {
	r := newCluster(b)
	r.startPlugin(benchPool)
	infos := r.fill(5000, 30, r.staticHolder)
	stock, err := nodeports.New(b.Context(), nil, nil, feature.Features{})
	r.must(err)
	static := func(count int32) *v1.Pod {
		pod := r.pod()
		for i := range count {
			testenv.WithHostPort(pod, "", 15000+i, v1.ProtocolUDP)
		}
		return pod
	}
	for _, c := range []struct {
		name   string
		plugin filterPlugin
		pod    *v1.Pod
	}{
		{"one/nodeports", stock.(filterPlugin), static(1)},
		{"one/static", r.HostPorts, static(1)},
		{"one/dynamic", r.HostPorts, r.pod("p: udp")},
		{"hundred/nodeports", stock.(filterPlugin), static(100)},
		{"hundred/block", r.HostPorts, r.pod("p: udp,count=100")},
	} {
		b.Run(c.name, func(b *testing.B) { timeFilter(b, c.plugin, c.pod, infos) })
	}
}

// BenchmarkFilterByNode is BenchmarkFilter for one port of a pool that is not the same on every node.
func BenchmarkFilterByNode(b *testing.B) {
	role := map[string]string{"role": "media"}
	for _, c := range []struct {
		name        string
		selector    *metav1.LabelSelector
		annotations map[string]string
	}{
		{name: "selector", selector: &metav1.LabelSelector{MatchLabels: role}},
		{name: "narrowed", annotations: map[string]string{nodeconfig.PoolPrefix + "default": "22000-26999"}},
	} {
		b.Run(c.name, func(b *testing.B) {
			r := newCluster(b)
			r.nodeLabels, r.nodeAnnotations = role, c.annotations
			r.startPluginWith(v1alpha1.PoolSpec{Ports: benchPool, NodeSelector: c.selector})
			timeFilter(b, r.HostPorts, r.pod("p: udp"), r.fill(5000, 30, r.staticHolder))
		})
	}
}

// timeFilter times Filter on each node in turn. The pod has to fit on all.
func timeFilter(b *testing.B, plugin filterPlugin, pod *v1.Pod, infos []fwk.NodeInfo) {
	ctx, state := b.Context(), framework.NewCycleState()
	// One cycle meets the nodes, and the next begins.
	for _, met := range [][]fwk.NodeInfo{infos, nil} {
		_, status := plugin.PreFilter(ctx, state, pod, infos)
		testenv.Must(b, status.AsError())
		for _, info := range met {
			testenv.Must(b, plugin.Filter(ctx, state, pod, info).AsError())
		}
	}
	runtime.GC()
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		plugin.Filter(ctx, state, pod, infos[i%len(infos)])
	}
}

// BenchmarkChangedNode is Filter just after a pod has come or gone on a node with 110.
func BenchmarkChangedNode(b *testing.B) {
	r := newCluster(b)
	r.startPlugin(benchPool)
	info := r.fill(1, 110, r.dynamicHolder(1))[0].(*framework.NodeInfo)
	c, pods := r.begin(r.pod("p: udp")), info.Pods
	for i := 0; b.Loop(); i++ {
		// A different pod is missing each time, so one leaves and one is parsed anew.
		last := len(pods) - 1
		pods[i%last], pods[last] = pods[last], pods[i%last]
		info.Pods, info.Generation = pods[:last], info.Generation+1
		r.clock.Step(r.args.ReuseDelay.Duration / 10)
		c.fits(info)
		c.again()
	}
}

// BenchmarkReserve is Reserve and Unreserve on each of 5,000 nodes in turn. A node's
// 30 pods hold evenly spaced blocks that add up to 99% of the pool.
func BenchmarkReserve(b *testing.B) {
	r := newCluster(b)
	r.startPlugin(benchPool)
	infos := r.fill(5000, 30, func(node string, _ []int, i int) *v1.Pod {
		return r.bound(r.pod("p: udp,count=330"), node, []podports.Assigned{{Name: "p", Pool: "default", Protocols: podports.UDP, Port: poolStart + i*333, Count: 330}})
	})
	c := r.begin(r.pod("p: udp"))
	reserve := func(info fwk.NodeInfo) time.Duration {
		c.fits(info) // as in a real cycle; it is not timed
		c.again()
		start := time.Now()
		r.must(r.Reserve(b.Context(), c.state, c.pod, info.Node().Name).AsError())
		r.Unreserve(b.Context(), c.state, c.pod, info.Node().Name)
		return time.Since(start)
	}
	// A node's first Reserve is the slowest.
	for _, info := range infos {
		reserve(info)
	}
	runtime.GC()
	var spent time.Duration
	for i := 0; b.Loop(); i++ {
		spent += reserve(infos[i%len(infos)])
	}
	b.ReportMetric(float64(spent)/float64(b.N), "ns/op")
}

// BenchmarkMemory is what the heap grows by when the plugin and its pod index
// have seen 5,000 nodes and 150,000 pods.
func BenchmarkMemory(b *testing.B) {
	for _, ports := range []int{1, 10} {
		b.Run(fmt.Sprint("ports=", ports), func(b *testing.B) {
			r := newCluster(b)
			infos := r.fill(5000, 30, r.dynamicHolder(ports))
			before := liveHeap()
			r.startPlugin(benchPool)
			c := r.begin(r.pod("p: udp"))
			for _, info := range infos {
				c.fits(info)
			}
			r.begin(c.pod) // indexes the views
			b.ReportMetric(float64(liveHeap()-before)/(1<<20), "MiB")
			b.ReportMetric(0, "ns/op")
			runtime.KeepAlive(r)
		})
	}
}
