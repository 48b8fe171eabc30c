package hostports

import (
	"encoding/json"
	"testing"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/nodeports"
	"pgregory.net/rapid"

	"hostports.dev/scheduler/pkg/podports"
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
		if !status.IsSkip() || !r.Reserve(t.Context(), state, pod, "n1").IsSuccess() || len(r.nodes.reservedOn) > 0 {
			t.Errorf("pod with %v on node %q is not skipped", pod.Annotations, pod.Spec.NodeName)
		}
	}
}

func TestFilterAllocatesNothingOnAnUnchangedNode(t *testing.T) {
	r := newRig(t, "7000-7001")
	r.begin(r.pod("p: tcp,port=7000")).reserve("n1").confirm()
	for _, pod := range []*v1.Pod{r.pod("p: tcp"), r.pod("p: tcp,count=2"), testenv.WithHostPort(r.pod(), "", 7000, ""), testenv.WithHostPort(r.pod(), "", 80, "")} {
		c, info := r.begin(pod), r.info("n1")
		if allocs := testing.AllocsPerRun(10, func() { c.fits(info) }); allocs != 0 {
			t.Errorf("%v %v: %v allocations", pod.Annotations, podports.Static(pod), allocs)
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

func TestRefusalsOnOneNodeKeepTheirOwnReasons(t *testing.T) {
	r := newRig(t, "7000")
	r.begin(r.pod("p: tcp")).reserve("n1").confirm()
	filter := func(pod *v1.Pod) *fwk.Status { return r.Filter(t.Context(), r.begin(pod).state, pod, r.info("n1")) }
	exhausted, inUse := filter(r.pod("p: tcp")), filter(r.pod("p: tcp,port=7000"))
	if exhausted.Message() != `node(s) didn't have enough free ports in pool "default"` || inUse.Message() != "node(s) already use host port 7000/TCP" {
		t.Errorf("the refusals are %q and %q", exhausted, inUse)
	}
}

// A pod group is tried out on a snapshot whose generations stay as they were.
func TestSimulationIsNotAnsweredFromTheIndex(t *testing.T) {
	r := newRig(t, "7000")
	r.fits("p: tcp")
	c, info := r.begin(r.pod("p: tcp")), r.info("n1").(*framework.NodeInfo)
	if r.nodes.views.find(info.Generation) == nil {
		t.Fatal("the empty node is not in the index")
	}
	generation := info.Generation
	info.AddPod(r.bound(testenv.WithHostPort(r.pod(), "", 7000, v1.ProtocolTCP), "n1", nil))
	info.Generation = generation
	c.state.(*framework.CycleState).SetPodGroupSchedulingCycle(framework.NewCycleState())
	if c.fits(info) {
		t.Error("the port of another member is free")
	}
}

func TestPreemptionCopiesLeaveTheNodeAlone(t *testing.T) {
	r := newRig(t, "7000")
	victim := r.begin(r.pod("p: tcp")).reserve("n1")
	c := r.begin(r.pod("p: tcp"))
	if status := r.Filter(t.Context(), c.state, c.pod, r.info("n1")); status.Code() != fwk.Unschedulable {
		t.Fatalf("a full node gives %v, so preemption would pass it over", status.Code())
	}
	cached, without := r.nodes.get("n1").view.Load(), r.info("n1").Snapshot()
	r.must(without.RemovePod(logger, victim.pod))
	if !c.fits(without) || c.fits(r.info("n1")) || r.nodes.get("n1").view.Load() != cached {
		t.Error("removing a victim from a copy does not free its port there, or affects the real node")
	}
}

func TestEditedRecordFreesNothing(t *testing.T) {
	r := newRig(t, "7000")
	pod := r.begin(r.pod("p: tcp")).reserve("n1").confirm()
	r.fits("p: tcp")
	wiped := pod.DeepCopy()
	wiped.Annotations, wiped.ResourceVersion = nil, r.nextVersion()
	r.must(r.cache.UpdatePod(logger, pod, wiped))
	if r.fits("p: tcp") {
		t.Error("the port of a running pod is free")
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
