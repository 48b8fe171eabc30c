package hostports

import (
	"encoding/json"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/nodeports"
	"pgregory.net/rapid"

	"hostports.dev/scheduler/internal/ports/nodeconfig"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/scheduler/portcache"
	_ "hostports.dev/scheduler/test/seeded"
	"hostports.dev/scheduler/test/testenv"
)

// The kubelet runs NodePorts' check, and would reject a pod that we let through.
func TestNeverLooserThanNodePorts(t *testing.T) {
	r := newRig(t, "7000")
	rapid.Check(t, func(t *rapid.T) {
		// With plain IPv4 addresses the two must agree exactly.
		hostIPs := []string{"", "0.0.0.0", "192.0.2.1", "192.0.2.2"}
		plain := rapid.Bool().Draw(t, "plain")
		if !plain {
			hostIPs = append(hostIPs, "::", "2001:db8::1", "2001:DB8:0::1", "::ffff:192.0.2.1", "garbage")
		}
		container := rapid.Custom(func(t *rapid.T) v1.Container {
			return v1.Container{
				RestartPolicy: rapid.SampledFrom([]*v1.ContainerRestartPolicy{nil, new(v1.ContainerRestartPolicyAlways), new(v1.ContainerRestartPolicyNever)}).Draw(t, "restart"),
				Ports: rapid.SliceOfN(rapid.Custom(func(t *rapid.T) v1.ContainerPort {
					return v1.ContainerPort{
						HostPort: rapid.Int32Range(0, 3).Draw(t, "port"),
						HostIP:   rapid.SampledFrom(hostIPs).Draw(t, "hostIP"),
						Protocol: rapid.SampledFrom([]v1.Protocol{"", v1.ProtocolTCP, v1.ProtocolUDP, v1.ProtocolSCTP}).Draw(t, "protocol"),
					}
				}), 0, 2).Draw(t, "ports"),
			}
		})
		drawPod := func() *v1.Pod {
			pod := r.pod()
			pod.Spec.HostNetwork = rapid.Bool().Draw(t, "hostNetwork")
			pod.Spec.Containers, pod.Spec.InitContainers = rapid.SliceOfN(container, 1, 2).Draw(t, "containers"), rapid.SliceOfN(container, 0, 1).Draw(t, "init")
			return pod
		}
		info := framework.NewNodeInfo()
		info.SetNode(testenv.Node("n1"))
		for range rapid.IntRange(1, 3).Draw(t, "pods") {
			other := drawPod()
			other.Spec.NodeName = rapid.SampledFrom([]string{"n1", ""}).Draw(t, "bound or nominated")
			info.AddPod(other)
		}
		pod := drawPod()
		ours, theirs := !podports.HasPorts(pod) || r.begin(pod).fits(info), nodeports.Fits(pod, info)
		if ours && !theirs || plain && ours != theirs {
			t.Fatalf("HostPorts says %v and NodePorts %v", ours, theirs)
		}
	})
}

func TestPodsThatNeedNothingAreSkipped(t *testing.T) {
	r := newRig(t, "7000")
	resizing := r.pod("p: tcp")
	resizing.Spec.NodeName = "n1"
	for _, pod := range []*v1.Pod{r.pod(), resizing} {
		state := framework.NewCycleState()
		_, status := r.PreFilter(t.Context(), state, pod, nil)
		if !status.IsSkip() || !r.Reserve(t.Context(), state, pod, "n1").IsSuccess() || portcache.CycleOf(state) != nil {
			t.Errorf("pod with %v on node %q is not skipped", pod.Annotations, pod.Spec.NodeName)
		}
	}
}

func TestFilterAllocatesOnlyTheStatusOfARefusal(t *testing.T) {
	r := newRig(t, "7000-7001")
	r.begin(r.pod("p: tcp,port=7000")).reserve("n1").confirm()
	for pod, want := range map[*v1.Pod]float64{r.pod("p: tcp"): 0, testenv.WithHostPort(r.pod(), "", 80, ""): 0, r.pod("p: tcp,count=2"): 1, testenv.WithHostPort(r.pod(), "", 7000, ""): 1} {
		c, info := r.begin(pod), r.info("n1")
		if allocs := testing.AllocsPerRun(10, func() { c.fits(info) }); allocs != want {
			t.Errorf("%v %v: %v allocations, want %v", pod.Annotations, podports.Static(pod), allocs, want)
		}
	}
}

func TestEachCycleIsFilteredForItsOwnPod(t *testing.T) {
	r := newRig(t, "7000")
	r.begin(r.pod("p: tcp")).reserve("n1").confirm()
	r.fits("p: tcp")
	earlier, later := r.begin(r.pod("p: tcp")), r.begin(r.pod("p: udp"))
	if earlier.fits(r.info("n1")) || !later.fits(r.info("n1")) {
		t.Error("a pod is filtered with another's demand")
	}
	if status := r.Filter(t.Context(), framework.NewCycleState(), later.pod, r.info("n1")); !status.IsError() {
		t.Errorf("without PreFilter, Filter gives %v", status)
	}
}

// Preemption considers only the nodes whose status is Unschedulable.
func TestOnlyRefusalsThatEvictionCanResolveAreUnschedulable(t *testing.T) {
	r := newRig(t, "7000")
	r.begin(r.pod("p: tcp")).reserve("n1").confirm()
	r.nodeAnnotations = map[string]string{nodeconfig.ReservedKey: "80"}
	r.addNode("reserving")
	r.nodeAnnotations = map[string]string{nodeconfig.ReservedKey: "8O"}
	r.addNode("mistyped")
	r.refresh()
	elsewhere := r.pod("p: tcp")
	elsewhere.Namespace = "unseen"
	for _, c := range []struct {
		pod     *v1.Pod
		node    string // empty if PreFilter refuses
		code    fwk.Code
		message string
	}{
		{r.pod("p: tcp"), "n1", fwk.Unschedulable, `node(s) didn't have enough free ports in pool "default"`},
		{r.pod("p: tcp,port=7000"), "n1", fwk.Unschedulable, "node(s) already use host port 7000/TCP"},
		{testenv.WithHostPort(r.pod(), "", 80, ""), "reserving", fwk.UnschedulableAndUnresolvable, "node(s) have reserved host port 80/TCP"},
		{r.pod("p: tcp"), "mistyped", fwk.UnschedulableAndUnresolvable, "node(s) have an unreadable annotation"},
		{r.pod("p: tpc"), "", fwk.UnschedulableAndUnresolvable, "invalid host port request"},
		{r.pod("p: tcp,pool=other"), "", fwk.UnschedulableAndUnresolvable, "no host port pool is serving"},
		{elsewhere, "", fwk.UnschedulableAndUnresolvable, "the scheduler has not seen the pod's namespace"},
	} {
		state := framework.NewCycleState()
		_, status := r.PreFilter(t.Context(), state, c.pod, nil)
		if c.node != "" {
			r.Filter(t.Context(), state, c.pod, r.info(c.node)).AppendReason("the framework may change a status")
			status = r.Filter(t.Context(), state, c.pod, r.info(c.node))
		}
		if status.Code() != c.code || len(status.Reasons()) != 1 || !strings.HasPrefix(status.Message(), c.message) {
			t.Errorf("got %v %q, want %v %q", status.Code(), status.Message(), c.code, c.message)
		}
	}
}

func TestPodGroupCycleIsASimulation(t *testing.T) {
	r := newRig(t, "7000")
	r.fits("p: tcp")
	c, info := r.begin(r.pod("p: tcp")), r.info("n1").(*framework.NodeInfo)
	// A pod group is tried out on a snapshot whose generations stay as they were.
	generation := info.Generation
	info.AddPod(r.bound(testenv.WithHostPort(r.pod(), "", 7000, v1.ProtocolTCP), "n1", nil))
	info.Generation = generation
	c.state.(*framework.CycleState).SetPodGroupSchedulingCycle(framework.NewCycleState())
	if c.fits(info) {
		t.Error("the port of another member is free")
	}
}

func TestSignaturesDifferWhereFilterMight(t *testing.T) {
	r := newRig(t, "7000")
	sign := func(pod *v1.Pod) string {
		fragments, status := r.SignPod(t.Context(), pod)
		r.must(status.AsError())
		data, err := json.Marshal(fragments)
		r.must(err)
		return string(data)
	}
	elsewhere, podNetwork := r.pod("p: tcp"), r.pod("p: tcp")
	elsewhere.Namespace, podNetwork.Spec.HostNetwork = "other", false
	seen := map[string]bool{}
	for _, pod := range []*v1.Pod{
		r.pod(), r.pod("p: tcp"), r.pod("p: udp"), elsewhere, podNetwork,
		testenv.WithHostPort(r.pod(), "", 80, v1.ProtocolTCP), testenv.WithHostPort(r.pod(), "", 80, v1.ProtocolUDP), testenv.WithHostPort(r.pod(), "::", 80, v1.ProtocolUDP),
	} {
		if seen[sign(pod)] {
			t.Errorf("two pods are signed %s", sign(pod))
		}
		seen[sign(pod)] = true
	}
	if !seen[sign(r.pod("p: tcp"))] {
		t.Error("two replicas are signed differently")
	}
}
