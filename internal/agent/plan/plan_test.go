package plan

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/ports/portset"
)

type change func(*v1.Pod)

func second(n int) metav1.Time { return metav1.NewTime(time.Unix(int64(1000+n), 0)) }

// pod is the nth to reach node n1, has the address 10.0.0.n, and was given port for request.
func pod(n int, request string, port int, changes ...change) *v1.Pod {
	p := &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "games", UID: types.UID(fmt.Sprint(n)), CreationTimestamp: second(n)},
		Spec:       v1.PodSpec{NodeName: "n1"},
		Status: v1.PodStatus{
			PodIPs:     []v1.PodIP{{IP: fmt.Sprint("10.0.0.", n)}},
			Conditions: []v1.PodCondition{{Type: v1.PodScheduled, LastTransitionTime: second(n)}},
		},
	}
	if request != "" {
		r, err := podports.ParseRequest("game", request)
		if err == nil {
			p.Annotations, err = podports.BindingAnnotations(p, "n1", podports.Addresses{}, []podports.Request{r}, []podports.Assigned{r.Assign(port)})
		}
		if err != nil {
			panic(err)
		}
		p.Annotations[podports.RequestPrefix+"game"] = request
	}
	for _, c := range changes {
		c(p)
	}
	return p
}

func onHost(p *v1.Pod)   { p.Spec.HostNetwork = true }
func finished(p *v1.Pod) { p.Status.Phase = v1.PodFailed }
func optedOut(p *v1.Pod) { p.Namespace = "other" }

func addresses(ips ...string) change {
	return func(p *v1.Pod) {
		p.Status.PodIPs = nil
		for _, ip := range ips {
			p.Status.PodIPs = append(p.Status.PodIPs, v1.PodIP{IP: ip})
		}
	}
}

func static(port int32) change {
	return func(p *v1.Pod) { p.Spec.Containers = []v1.Container{{Ports: []v1.ContainerPort{{HostPort: port}}}} }
}

func condition(kind v1.PodConditionType, status v1.ConditionStatus) change {
	return func(p *v1.Pod) {
		p.Status.Conditions = append(p.Status.Conditions, v1.PodCondition{Type: kind, Status: status})
	}
}

func boundIn(n int) change {
	return func(p *v1.Pod) { p.Status.Conditions[0].LastTransitionTime = second(n) }
}

func inRecord(old, replacement string) change {
	return func(p *v1.Pod) {
		p.Annotations[podports.RecordKey] = strings.Replace(p.Annotations[podports.RecordKey], old, replacement, 1)
	}
}

func decide(pods ...*v1.Pod) Plan {
	return Decide(Node{
		Pods:      pods,
		OptedIn:   func(namespace string) bool { return namespace == "games" },
		Listeners: Listeners{portset.MustParse("22,10250"), portset.MustParse("7001")},
		NodePorts: portset.MustParse("30000-32767"),
	})
}

func TestDecide(t *testing.T) {
	type pods = []*v1.Pod
	const first, other = "80/TCP to 10.0.0.1:80", "80/TCP to 10.0.0.2:80"
	for name, test := range map[string]struct {
		pods              pods
		forwards, reasons string
	}{
		"same number":    {pods{pod(1, "tcp", 80)}, first, "Forwarded"},
		"the last port":  {pods{pod(1, "65535/sctp", 65535)}, "65535/SCTP to 10.0.0.1:65535", "Forwarded"},
		"shifted block":  {pods{pod(1, "500/udp,count=2", 80)}, "80-81/UDP to 10.0.0.1:500", "Forwarded"},
		"two protocols":  {pods{pod(1, "tcp+udp", 80)}, first + ", 80/UDP to 10.0.0.1:80", "Forwarded"},
		"two families":   {pods{pod(1, "tcp", 80, addresses("fd00::1", "10.0.0.1"))}, first + ", 80/TCP to [fd00::1]:80", "Forwarded"},
		"terminating":    {pods{pod(1, "tcp", 80, func(p *v1.Pod) { p.DeletionTimestamp = new(second(9)) })}, first, "Forwarded"},
		"host network":   {pods{pod(1, "tcp", 80, onHost, optedOut)}, "", "Forwarded"},
		"no requests":    {pods{pod(1, "", 0)}, "", "Forwarded"},
		"no address yet": {pods{pod(1, "tcp", 80, addresses())}, "", "NoAddress"},
		"bad addresses":  {pods{pod(1, "tcp", 80, addresses("127.0.0.1", "::", "10.0.0.1 }"))}, "", "NoAddress"},
		"sandbox gone":   {pods{pod(1, "tcp", 80, condition(v1.PodReadyToStartContainers, v1.ConditionFalse))}, "", "NoAddress"},

		"another pod's record":  {pods{pod(1, "tcp", 80, inRecord(`"uid":"1"`, `"uid":"2"`))}, "", "NotAssigned"},
		"another node's record": {pods{pod(1, "tcp", 80, inRecord("n1", "n2"))}, "", "WrongNode"},
		"damaged record":        {pods{pod(1, "tcp", 80, inRecord("}]", ""))}, "", "RecordUnreadable"},
		"edited record":         {pods{pod(1, "tcp", 80, inRecord(`"port":80`, `"port":81`))}, "", "RecordUnreadable"},
		"request removed":       {pods{pod(1, "tcp", 80, func(p *v1.Pod) { delete(p.Annotations, podports.RequestPrefix+"game") })}, "", "RecordUnreadable"},
		"namespace":             {pods{pod(1, "tcp", 80, optedOut)}, "", "NamespaceNotAllowed"},
		"sshd and kubelet":      {pods{pod(1, "tcp", 22), pod(2, "tcp", 10250)}, "", "HostListens HostListens"},
		"other protocol":        {pods{pod(1, "udp", 22)}, "22/UDP to 10.0.0.1:22", "Forwarded"},
		"daemon inside a block": {pods{pod(1, "udp,count=3", 7000)}, "7000/UDP to 10.0.0.1:7000, 7002/UDP to 10.0.0.1:7002", "HostListens"},
		"node port":             {pods{pod(1, "tcp", 30080)}, "", "NodePortRange"},

		"older wins":             {pods{pod(1, "tcp", 80), pod(2, "tcp", 80)}, first, "Forwarded Clash"},
		"age counts from bind":   {pods{pod(1, "tcp", 80, boundIn(3)), pod(2, "tcp", 80)}, other, "Clash Forwarded"},
		"tie goes to the served": {pods{pod(1, "tcp", 80, boundIn(2)), pod(2, "tcp", 80, condition(podports.ForwardedGate, v1.ConditionTrue))}, other, "Clash Forwarded"},
		"older has no address":   {pods{pod(1, "tcp", 80, addresses()), pod(2, "tcp", 80)}, "", "NoAddress Clash"},
		"older is on the host":   {pods{pod(1, "tcp", 80, onHost), pod(2, "tcp", 80)}, "", "Forwarded Clash"},
		"older is static":        {pods{pod(1, "", 0, static(80)), pod(2, "tcp", 80)}, "", "Forwarded Clash"},
		"newer is static":        {pods{pod(1, "tcp", 80), pod(2, "", 0, static(80))}, first, "Forwarded Forwarded"},
		"older has finished":     {pods{pod(1, "tcp", 80, finished), pod(2, "tcp", 80)}, other, " Forwarded"},
		"older is not trusted":   {pods{pod(1, "tcp", 80, optedOut), pod(2, "tcp", 80)}, other, "NamespaceNotAllowed Forwarded"},
	} {
		t.Run(name, func(t *testing.T) {
			got := decide(test.pods...)
			var forwards, reasons []string
			for _, forward := range got.Forwards {
				forwards = append(forwards, forward.String())
			}
			for _, p := range test.pods {
				reasons = append(reasons, string(got.Verdicts[p.UID].Reason))
			}
			if diff := cmp.Diff([]string{test.forwards, test.reasons}, []string{strings.Join(forwards, ", "), strings.Join(reasons, " ")}); diff != "" {
				t.Error(diff)
			}
			slices.Reverse(test.pods)
			if again := decide(test.pods...); fmt.Sprint(again) != fmt.Sprint(got) {
				t.Errorf("the order of the pods changed the plan from %v to %v", got, again)
			}
		})
	}
}

func TestRefusalNamesThePort(t *testing.T) {
	got := decide(pod(1, "tcp+udp,count=3", 7000)).Verdicts["1"].Message
	if want := "host port 7001/UDP is not forwarded: a process on the node listens on it"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestPortsInUse(t *testing.T) {
	listeners := Listeners{portset.MustParse("22,80-84,40000"), portset.MustParse("53,80,40001")}
	got := Node{Listeners: listeners, Pods: []*v1.Pod{
		pod(1, "tcp,count=2", 80, onHost), // 80/UDP is somebody else's
		pod(2, "", 0, onHost, static(82)),
		pod(3, "tcp", 83, onHost, finished),
		pod(4, "tcp", 84), // its own socket is not on the host
	}}.PortsInUse(portset.MustParse("32768-60999"))
	if want := "22,53,80,83-84,40000"; got.String() != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAnnotationAlwaysParses(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, count := range []int{0, 100, 5000, 40000} {
		var ranges []portset.Range
		for range count {
			ranges = append(ranges, portset.Span(1+random.IntN(portset.MaxPort), 1))
		}
		ports := portset.New(ranges...)
		got, err := portset.Parse(Annotation(ports))
		if err != nil || !ports.Subtract(got).IsEmpty() || count <= 100 && !got.Equal(ports) {
			t.Errorf("%d ports became %d: %v", ports.Len(), got.Len(), err)
		}
	}
}
