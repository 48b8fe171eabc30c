package allocator_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hostports.dev/scheduler/internal/ports/allocator"
	"hostports.dev/scheduler/internal/ports/nodeconfig"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/ports/pools"
	"hostports.dev/scheduler/internal/ports/portset"
	"hostports.dev/scheduler/pkg/apis/config"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
)

// rules has the pool "default" with these ports, and "gold" for labelled nodes and namespaces.
func rules(ports string) allocator.Rules {
	gold := &metav1.LabelSelector{MatchLabels: map[string]string{"tier": "gold"}}
	return allocator.Rules{AddressPreference: []v1.NodeAddressType{v1.NodeInternalIP}, Pools: table(
		config.Pool{Name: "default", PoolSpec: v1alpha1.PoolSpec{Ports: ports}},
		config.Pool{Name: "gold", PoolSpec: v1alpha1.PoolSpec{Ports: "65000", NodeSelector: gold, NamespaceSelector: gold}},
	)}
}

func table(list ...config.Pool) *pools.Table {
	return pools.New(&config.HostPortsArgs{PoolSource: config.PoolSourceConfig, Pools: list, NodePortRange: new("")}, nil)
}

// pod names its requests p00, p01 and so on.
func pod(requests ...string) *v1.Pod {
	p := &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "prod", Name: "db-0", Annotations: map[string]string{}},
		Spec:       v1.PodSpec{HostNetwork: true, Containers: []v1.Container{{}}},
	}
	for i, value := range requests {
		p.Annotations[fmt.Sprintf("%sp%02d", podports.RequestPrefix, i)] = value
	}
	return p
}

func withStatic(p *v1.Pod, port int32) *v1.Pod {
	p.Spec.Containers[0].Ports = append(p.Spec.Containers[0].Ports, v1.ContainerPort{HostPort: port})
	return p
}

func demand(p *v1.Pod, r allocator.Rules) *allocator.Demand {
	d, refusal := allocator.NewDemand(p, r)
	if refusal != nil {
		panic(refusal)
	}
	return d
}

func node(annotations map[string]string, held ...podports.Holding) *allocator.Node {
	return new(allocator.NewNode(nodeconfig.New(&v1.Node{
		ObjectMeta: metav1.ObjectMeta{Annotations: annotations},
		Status:     v1.NodeStatus{Addresses: []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: "192.0.2.1"}}},
	}), held))
}

func hold(protocols podports.Protocols, ports string) (held []podports.Holding) {
	for _, r := range portset.MustParse(ports).Ranges() {
		held = append(held, podports.Holding{Ports: r, Protocols: protocols})
	}
	return held
}

func Example() {
	full := node(nil, hold(podports.UDP, "7001")...)
	ports, _ := full.Choose(demand(pod("udp,count=2,align=2"), rules("7000-7003")), nil, &allocator.History{}, nil)
	fmt.Println(ports)
	fmt.Println(full.Fit(demand(pod("udp,count=3"), rules("7000-7003")), nil))
	// Output:
	// [p00=7002-7003/UDP]
	// node(s) didn't have enough free ports in pool "default"
}

func TestRefusals(t *testing.T) {
	type keys = map[string]string
	podNetwork := pod("tcp")
	podNetwork.Spec.HostNetwork = false
	for _, c := range []struct {
		pod             *v1.Pod
		namespace, node keys
		reason          allocator.Reason
		words           string
	}{
		{pod("tpc"), nil, nil, allocator.InvalidRequest, `"request.hostports.dev/p00": "tpc"`},
		{pod("tcp,pool=x"), nil, nil, allocator.UnknownPool, `"x"`},
		{pod("tcp,port=80"), nil, nil, allocator.InvalidRequest, `80 is not in pool "default"`},
		{pod("tcp,count=11"), nil, nil, allocator.InvalidRequest, "even on an empty node"},
		{pod("tcp,count=6", "tcp,count=5"), nil, nil, allocator.InvalidRequest, "and 1 more"},
		{withStatic(pod("tcp,port=7001"), 7001), nil, nil, allocator.InvalidRequest, "collides"},
		{pod("tcp,pool=gold"), nil, nil, allocator.Namespace, "namespaceSelector"},
		{pod("tcp,pool=gold"), keys{"tier": "gold"}, nil, allocator.PoolNotOffered, `"gold"`},
		{podNetwork, nil, nil, allocator.Namespace, "hostports.dev/allow-forwarding=true"},
		{podNetwork, keys{podports.AllowForwardingLabel: "true"}, nil, allocator.NoForwarding, "hostports.dev/forwarding=true"},
		{pod("tcp,count=10"), nil, nil, allocator.PoolExhausted, `"default"`},
		{pod("tcp,port=7000"), nil, nil, allocator.PortInUse, "7000/TCP"},
		{withStatic(pod(), 7000), nil, nil, allocator.PortInUse, "7000/TCP (hostNetwork makes"},
		{withStatic(pod(), 22), nil, keys{nodeconfig.ReservedKey: "22"}, allocator.PortReserved, "22/TCP"},
		{withStatic(pod(), 22), nil, keys{nodeconfig.ListeningKey: "22"}, "", ""},
		{pod("tcp,port=7001"), nil, keys{nodeconfig.ListeningKey: "7001"}, allocator.PortReserved, "7001/TCP"},
		{pod("tcp,port=7001"), nil, keys{nodeconfig.PoolPrefix + "default": "7002"}, allocator.PortReserved, "7001/TCP"},
		{pod("tcp"), nil, keys{nodeconfig.PoolPrefix + "default": "9000"}, allocator.PoolExhausted, `"default"`},

		// A bad annotation takes the node out for the pods that it concerns, and only those.
		{withStatic(pod(), 22), nil, keys{nodeconfig.ReservedKey: "x"}, allocator.BadNodeAnnotation, nodeconfig.ReservedKey},
		{pod("tcp"), nil, keys{nodeconfig.ListeningKey: "x"}, allocator.BadNodeAnnotation, nodeconfig.ListeningKey},
		{pod("tcp"), nil, keys{nodeconfig.AddressKey: "!"}, allocator.BadNodeAnnotation, nodeconfig.AddressKey},
		{pod("tcp"), nil, keys{nodeconfig.PoolPrefix + "default": "x"}, allocator.BadNodeAnnotation, "pool.hostports.dev/default"},
		{pod("tcp"), nil, keys{nodeconfig.PoolPrefix + "gold": "x"}, "", ""},
		{withStatic(pod(), 22), nil, keys{nodeconfig.ListeningKey: "x", nodeconfig.AddressKey: "!"}, "", ""},
	} {
		r := rules("7000-7009")
		r.NamespaceLabels = c.namespace
		d, refusal := allocator.NewDemand(c.pod, r)
		if refusal == nil {
			n := node(c.node, hold(podports.TCP, "7000")...)
			if refusal = n.Fit(d, nil); refusal != nil && new(n.Outline()).HasRoomFor(d) {
				t.Errorf("%v on %v fits by the summary, and is refused with %q", c.pod.Annotations, c.node, refusal)
			}
		}
		if refusal == nil {
			refusal = &allocator.Refusal{}
		}
		if refusal.Reason != c.reason || !strings.Contains(refusal.Message, c.words) {
			t.Errorf("%v on %v: got %s %q, want %s with %q", c.pod.Annotations, c.node, refusal.Reason, refusal.Message, c.reason, c.words)
		}
	}
}

func TestPacking(t *testing.T) {
	sixty := strings.Fields(strings.Repeat("tcp+udp ", 60))
	for name, c := range map[string]struct {
		pool     string
		held     []podports.Holding
		requests []string
	}{
		"gaps of 4 and 3 take 3, 2 and 2": {"1-4,6-8", nil, []string{"tcp,count=3", "tcp,count=2", "tcp,count=2"}},
		"a block steps around a pair":     {"1-3", hold(podports.TCP, "2-3"), []string{"udp,count=2", "tcp+udp"}},
		"four blocks between sixty pairs": {"1-74", hold(podports.TCP, "11-12,23-25,46-49,60-64"), append([]string{"udp,count=2", "udp,count=3", "udp,count=4", "udp,count=5"}, sixty...)},
	} {
		if refusal := node(nil, c.held...).Fit(demand(pod(c.requests...), rules(c.pool)), nil); refusal != nil {
			t.Errorf("%s: %v", name, refusal)
		}
	}
}

// firsts places one pod after another, and returns the first port of each. Pods
// stay on the node if keep is set.
func firsts(t *testing.T, h *allocator.History, d *allocator.Demand, pods int, keep bool) (got []int) {
	var held []podports.Holding
	for range pods {
		ports, refusal := node(nil, held...).Choose(d, nil, h, nil)
		if refusal != nil {
			t.Fatalf("after %v: %v", got, refusal)
		}
		if h.Advance(d, ports); keep {
			held = append(held, podports.ToHoldings(ports)...)
		}
		got = append(got, ports[0].Port)
	}
	return got
}

func TestOutline(t *testing.T) {
	r := rules("7000-7999")
	r.NamespaceLabels = map[string]string{"tier": "gold"}
	empty, busy := node(nil).Outline(), node(nil, hold(podports.UDP, "7000-7029")...).Outline()
	for _, p := range []*v1.Pod{pod("udp"), pod("udp,count=10", "tcp"), withStatic(pod(), 22)} {
		if d := demand(p, r); !busy.HasRoomFor(d) || new(allocator.Outline).HasRoomFor(d) {
			t.Errorf("%v needs the full check on a roomy node, or fits the zero Outline", p.Annotations)
		}
	}
	narrowed := node(map[string]string{nodeconfig.PoolPrefix + "default": "7100-7199"}).Outline()
	if !narrowed.HasRoomFor(demand(pod("udp,count=40"), r)) || narrowed.HasRoomFor(demand(pod("udp,count=101"), r)) {
		t.Error("the outline of a node that narrows the pool to 100 ports has no room for 40, or has for 101")
	}
	if empty.HasRoomFor(demand(pod("tcp,pool=gold"), r)) {
		t.Error("a pool's node selector is ignored")
	}
}

func TestEachPoolsSelectorIsRead(t *testing.T) {
	n := allocator.NewNode(nodeconfig.New(&v1.Node{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"tier": "gold"}},
		Status:     v1.NodeStatus{Addresses: []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: "192.0.2.1"}}},
	}), nil)
	for _, tier := range []string{"gold", "silver", "gold"} {
		r := rules("1")
		r.Pools = table(config.Pool{Name: "default", PoolSpec: v1alpha1.PoolSpec{Ports: "1-9", NodeSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"tier": tier}}}})
		d := demand(pod("udp"), r)
		if first, second := n.Fit(d, nil), n.Fit(d, nil); first != second || (first == nil) != (tier == "gold") {
			t.Errorf("a pool for %s nodes gets %v, and then %v", tier, first, second)
		}
	}
}

func TestRotation(t *testing.T) {
	if got := fmt.Sprint(firsts(t, &allocator.History{Seed: 2}, demand(pod("udp"), rules("1-2,8-9")), 5, false)); got != "[8 9 1 2 8]" {
		t.Errorf("rotation gives %s", got)
	}
}

func TestBlocksFillAPoolFromAnyStart(t *testing.T) {
	for seed := range uint32(30) {
		if got := firsts(t, &allocator.History{Seed: seed}, demand(pod("udp,count=10,align=2"), rules("100-129")), 3, true); got[0]+got[1]+got[2] != 330 {
			t.Errorf("seed %d gives %v", seed, got)
		}
	}
}

func TestOldestFreedPortIsReusedFirst(t *testing.T) {
	start, d := time.Unix(1000, 0), demand(pod("udp"), rules("1-3"))
	for seed := range uint32(3) {
		h := &allocator.History{Seed: seed}
		for i, port := range []string{"3", "2", "1"} {
			h.Release(hold(podports.UDP, port), start.Add(time.Duration(i)*time.Second), time.Minute)
		}
		if ports, _ := node(nil).Choose(d, nil, h, h.Resting(start.Add(-time.Second))); ports[0].Port != 3 {
			t.Errorf("seed %d gives %v, want 3", seed, ports)
		}
		h.Release(nil, start.Add(61*time.Second), time.Minute)
		if got := fmt.Sprint(h.Resting(time.Time{})); got != "[1/UDP]" {
			t.Errorf("a minute later it remembers %s", got)
		}
	}
}

// The numbers were worked out apart from this code, from the formula in
// docs/requests.md. Users' DNS records and firewalls depend on them.
func TestStickyNeverChanges(t *testing.T) {
	for _, c := range []struct {
		pool, request string
		want          int
	}{
		{"20000-29999", "tcp,sticky", 27573},
		{"10001-10050,20000-29999", "udp,sticky,count=10,align=4", 26408},
	} {
		d, own := demand(pod(c.request), rules(c.pool)), hold(podports.AllProtocols, fmt.Sprint(c.want))
		narrowed := node(map[string]string{nodeconfig.PoolPrefix + "default": fmt.Sprintf("%d-29999", c.want-7)})
		if ports, _ := narrowed.Choose(d, nil, &allocator.History{}, own); ports[0].Port != c.want {
			t.Errorf("%s gets %v although %d is free, if just released", c.request, ports, c.want)
		}
		if ports, _ := node(nil, own...).Choose(d, nil, &allocator.History{}, nil); ports[0].Port <= c.want || ports[0].Port > c.want+4 {
			t.Errorf("%s gets %v, want the next after %d", c.request, ports, c.want)
		}
	}
}

func TestNominees(t *testing.T) {
	r := rules("1-4")
	victims := hold(podports.UDP, "1-2")
	for name, c := range map[string]struct {
		pod, nominee *v1.Pod
		nomineeRules allocator.Rules
		held         []podports.Holding
		fits         bool
	}{
		"room for both":                {pod("udp"), pod("udp,count=3"), r, nil, true},
		"room for one":                 {pod("udp,count=2"), pod("udp,count=3"), r, nil, false},
		"victims still terminating":    {pod("udp"), pod("udp,count=4"), r, victims, false},
		"another protocol":             {pod("tcp"), pod("udp,count=4"), r, victims, true},
		"static port outside":          {withStatic(pod(), 80), pod("tcp+udp,count=4"), r, victims, true},
		"static port splits the gap":   {withStatic(pod(), 2), pod("tcp,count=3"), r, nil, false},
		"static against exact":         {withStatic(pod(), 2), pod("tcp,port=2"), r, nil, false},
		"dynamic against static":       {pod("tcp,count=4"), withStatic(pod(), 2), r, nil, false},
		"another profile, same ports":  {pod("udp"), pod("udp,count=3"), rules("1-4"), nil, true},
		"another profile and protocol": {pod("tcp,count=4"), pod("udp,count=3"), rules("3-5"), nil, true},
		"another profile, some ports":  {pod("udp,count=4"), pod("udp,count=3"), rules("3-5"), nil, false},
	} {
		if refusal := node(nil, c.held...).Fit(demand(c.pod, r), []*allocator.Demand{demand(c.nominee, c.nomineeRules)}); (refusal == nil) != c.fits {
			t.Errorf("%s: got %v, want fit %v", name, refusal, c.fits)
		}
	}
}

func TestFitAllocatesNothing(t *testing.T) {
	n := node(map[string]string{nodeconfig.ReservedKey: "7050"}, hold(podports.AllProtocols, "7000-7010,7020")...)
	for _, p := range []*v1.Pod{pod("udp"), pod("tcp+udp", "udp,count=20,align=2", "tcp,port=7015"), pod("udp,count=90"), pod("udp,count=85", "udp,count=5"), withStatic(pod(), 7000)} {
		d := demand(p, rules("7000-7099"))
		if allocs := testing.AllocsPerRun(10, func() { _ = n.Fit(d, nil) }); allocs != 0 {
			t.Errorf("%v: %v allocations", p.Annotations, allocs)
		}
	}
}

// BenchmarkFitAtTheLimits is the most that one pod can cost Filter on one node:
// 64 different blocks that have just enough ports, and no way to fit.
func BenchmarkFitAtTheLimits(b *testing.B) {
	for _, holdings := range []int{110, 110 * podports.MaxRequests} {
		b.Run(fmt.Sprint("holdings=", holdings), func(b *testing.B) {
			var requests []string
			for i := range podports.MaxRequests {
				requests = append(requests, fmt.Sprintf("tcp+udp+sctp,count=%d", 100+i))
			}
			// 63 gaps that each take one block, then many that take none.
			var held []podports.Holding
			for i, port := 0, 0; i < holdings; i++ {
				if port += 4; i < 63 {
					port += 190
				}
				held = append(held, podports.Holding{Ports: portset.Span(port, 1), Protocols: podports.AllProtocols})
			}
			d := demand(pod(requests...), rules(fmt.Sprint("1-", held[len(held)-1].Ports)))
			// The nodes differ, or the search would remember its last answer.
			nodes := []*allocator.Node{node(nil, held...), node(nil, append(held, hold(podports.AllProtocols, "1")...)...)}
			for i := 0; b.Loop(); i++ {
				if nodes[i%2].Fit(d, nil) == nil {
					b.Fatal("it fits")
				}
			}
		})
	}
}

// The pod's predecessor has just freed its second choice, which must not send it on to a third.
func TestStickySecondChoiceIsAlwaysTheSame(t *testing.T) {
	d := demand(pod("tcp,sticky"), rules("20000-29999"))
	taken := node(nil, hold(podports.TCP, "27573-27574")...)
	for _, resting := range [][]podports.Holding{nil, hold(podports.TCP, "27575")} {
		if ports, _ := taken.Choose(d, nil, &allocator.History{}, resting); ports[0].Port != 27575 {
			t.Errorf("with %v resting, the port is %d, want 27575", resting, ports[0].Port)
		}
	}
}

func TestKeptPortsComeFirstWhereTheyCanBeHad(t *testing.T) {
	r := rules("7000-7009")
	r.Kept = []podports.Assigned{{Name: "p00", Port: 7005}}
	for _, c := range []struct {
		request, held string
		keeps         bool
	}{{"tcp,keep", "", true}, {"tcp,count=5,keep", "", true}, {"tcp", "", false}, {"tcp,keep", "7005", false}, {"tcp,count=6,keep", "", false}, {"tcp,align=2,keep", "", false}} {
		ports, refusal := node(nil, hold(podports.TCP, c.held)...).Choose(demand(pod(c.request), r), nil, &allocator.History{}, hold(podports.TCP, "7005"))
		if refusal != nil || (ports[0].Port == 7005) != c.keeps {
			t.Errorf("%+v: got %v, %v", c, ports, refusal)
		}
	}
}
