package allocator_test

import (
	"testing"

	v1 "k8s.io/api/core/v1"

	"hostports.dev/scheduler/internal/ports/allocator"
	"hostports.dev/scheduler/internal/ports/nodeconfig"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/ports/portset"
)

func TestWithheldPortsAreNotAssigned(t *testing.T) {
	n := allocator.NewNode(nodeconfig.New(&v1.Node{Status: v1.NodeStatus{Addresses: []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: "192.0.2.1"}}}}), nil)
	for _, c := range []struct {
		request, pool string
		kept, moving  bool
		want          int // 0 for a refusal
	}{
		{request: "tcp", pool: "7000-7001", want: 7001},
		{request: "tcp", pool: "7000"},
		{request: "tcp,count=2", pool: "6999-7001"},
		{request: "tcp,port=7000", pool: "7000-7001"},
		{request: "udp", pool: "7000", want: 7000},
		{request: "tcp,keep", pool: "7000-7001", kept: true, want: 7000},
		{request: "tcp,keep", pool: "7000-7001", kept: true, moving: true, want: 7001},
	} {
		r, p, got := rules(c.pool), pod(c.request), 0
		r.Withheld = []podports.Holding{{Ports: portset.Span(7000, 1), Protocols: podports.TCP}}
		if requests, _ := podports.Requests(p); c.kept {
			r.Kept, r.Moving = []podports.Assigned{requests[0].Assign(7000)}, c.moving
		}
		if d, refusal := allocator.NewDemand(p, r); refusal == nil {
			ports, refusal := n.Choose(d, nil, &allocator.History{}, nil)
			if refusal == nil {
				got = ports[0].Port
			}
			if outline := n.Outline(); (n.Fit(d, nil) == nil) != (got != 0) || got == 0 && outline.HasRoomFor(d) {
				t.Errorf("%+v: Fit or the outline disagrees with Choose", c)
			}
		}
		if got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}
