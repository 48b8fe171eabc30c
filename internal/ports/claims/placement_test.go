package claims

import (
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"hostports.dev/scheduler/internal/ports/allocator"
	"hostports.dev/scheduler/internal/ports/podports"
)

func TestAClaimKeepsNothingFromItsOwnPod(t *testing.T) {
	c := For(bound(t, "tcp,keep"), terms)
	for pod, want := range map[types.NamespacedName]int{c.NamespacedName: 0, {Namespace: "red", Name: "db-1"}: 1, {Namespace: "blue", Name: "db-0"}: 1} {
		if got := Holdings([]*Claim{c}, pod); len(got) != want {
			t.Errorf("%s is kept from %v, want %d port(s)", pod, got, want)
		}
	}
}

func TestBlame(t *testing.T) {
	const named, nameless = "HostPortClaim red/db-0 keeps 7000/TCP", "a HostPortClaim in another namespace keeps ports for a pod that is away"
	c := For(bound(t, "tcp,keep"), terms)
	foreign := *c
	foreign.Namespace = "green"
	inUse := &allocator.Refusal{Reason: allocator.PortInUse, Port: c.Ports[0].Holding()}
	full := &allocator.Refusal{Reason: allocator.PoolExhausted, Pool: podports.DefaultPool}
	for name, test := range map[string]struct {
		refusal                  *allocator.Refusal
		namespace, request, want string
	}{
		"the very port":                   {inUse, "red", "tcp", named},
		"a full pool":                     {full, "red", "tcp", named},
		"the port, for another namespace": {inUse, "blue", "tcp", nameless},
		"the pool, for another namespace": {full, "blue", "tcp", nameless},
		"another protocol":                {full, "red", "udp", ""},
		"another pool":                    {&allocator.Refusal{Reason: allocator.PoolExhausted, Pool: "other"}, "red", "tcp,pool=other", ""},
	} {
		requests, err := podports.Requests(waiting(test.request))
		if err != nil {
			t.Fatal(err)
		}
		if got := Blame(test.refusal, &allocator.Demand{Requests: requests}, test.namespace, []*Claim{&foreign, c}); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestWhyMove(t *testing.T) {
	tainted := func(key string) *v1.Node { return &v1.Node{Spec: v1.NodeSpec{Taints: []v1.Taint{{Key: key}}}} }
	for name, test := range map[string]struct {
		selector map[string]string
		home     *v1.Node
		want     string
	}{
		"cordoned":           {nil, &v1.Node{Spec: v1.NodeSpec{Unschedulable: true}}, ""},
		"rebooting":          {nil, tainted(v1.TaintNodeUnreachable), ""},
		"gone":               {nil, nil, "is gone"},
		"being deleted":      {nil, &v1.Node{ObjectMeta: metav1.ObjectMeta{DeletionTimestamp: &metav1.Time{Time: noon}}}, "being removed"},
		"Cluster Autoscaler": {nil, tainted("ToBeDeletedByClusterAutoscaler"), "being removed"},
		"only a candidate":   {nil, tainted("DeletionCandidateOfClusterAutoscaler"), ""},
		"Karpenter":          {nil, tainted("karpenter.sh/disrupted"), "being removed"},
		"ruled out":          {map[string]string{"disk": "ssd"}, &v1.Node{}, "nodeSelector"},
	} {
		if got := WhyMove(&v1.Pod{Spec: v1.PodSpec{NodeSelector: test.selector}}, test.home); !strings.Contains(got, test.want) || (got == "") != (test.want == "") {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestWaitLeft(t *testing.T) {
	c := For(bound(t, "tcp,keep"), terms)
	for reason, want := range map[string]time.Duration{"": time.Minute, v1.PodReasonSchedulingGated: time.Minute, v1.PodReasonUnschedulable: 20 * time.Second} {
		pod := waiting("tcp,keep")
		if reason != "" {
			pod.Status.Conditions = []v1.PodCondition{{Type: v1.PodScheduled, Status: v1.ConditionFalse, Reason: reason, LastTransitionTime: metav1.NewTime(noon)}}
		}
		if got := c.WaitLeft(pod, noon.Add(40*time.Second)); got != want {
			t.Errorf("reason %q: got %s, want %s", reason, got, want)
		}
	}
}
