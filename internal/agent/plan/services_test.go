package plan

import (
	"fmt"
	"reflect"
	"testing"

	v1 "k8s.io/api/core/v1"

	"hostports.dev/scheduler/internal/ports/nodeconfig"
	"hostports.dev/scheduler/internal/ports/portset"
)

func TestMostServicesDoNotMatter(t *testing.T) {
	node := Node{OptedIn: func(string) bool { return true }, Pods: []*v1.Pod{pod(1, "tcp", 27017)}, NodePorts: portset.MustParse("30000-32767")}
	matters := node.ServicesThatMatter(Decide(node))
	for _, port := range []v1.ServicePort{{Port: 80}, {Port: 80, NodePort: 30080}, {Port: 27017, Protocol: v1.ProtocolUDP}} {
		if matters(&v1.Service{Spec: v1.ServiceSpec{Ports: []v1.ServicePort{port}, ExternalIPs: []string{"198.51.100.1"}}}) {
			t.Errorf("a Service with %+v would cause a pass", port)
		}
	}
}

func TestServices(t *testing.T) {
	node := &v1.Node{Status: v1.NodeStatus{Addresses: []v1.NodeAddress{{Type: v1.NodeHostName, Address: "n1"}, {Type: v1.NodeInternalIP, Address: "192.0.2.1"}}}}
	node.Annotations = map[string]string{nodeconfig.AddressKey: "203.0.113.1"}
	type ips = []string
	same := v1.ServicePort{Port: 27017}
	for name, test := range map[string]struct {
		port                       v1.ServicePort
		cluster, external, ingress ips
		exceptions                 string
		reason                     Reason
	}{
		"cluster IPs":        {same, ips{"10.96.0.9", "fd00:96::9"}, nil, nil, "[{TCP 10.96.0.9:27017} {TCP [fd00:96::9]:27017}]", Forwarded},
		"load balancer":      {same, nil, nil, ips{"198.51.100.1", ""}, "[{TCP 198.51.100.1:27017}]", Forwarded},
		"external IP":        {same, nil, ips{"198.051.100.1"}, nil, "[{TCP 198.51.100.1:27017}]", Forwarded},
		"headless":           {same, ips{"None"}, nil, nil, "[]", Forwarded},
		"the node's address": {same, nil, ips{"192.0.2.1"}, nil, "[{TCP 192.0.2.1:27017}]", ServiceUsesPort},
		"its override":       {same, nil, nil, ips{"203.0.113.1"}, "[{TCP 203.0.113.1:27017}]", ServiceUsesPort},
		"another port":       {v1.ServicePort{Port: 80}, ips{"10.96.0.9"}, ips{"192.0.2.1"}, nil, "[]", Forwarded},
		"another protocol":   {v1.ServicePort{Port: 27017, Protocol: v1.ProtocolUDP}, ips{"10.96.0.9"}, ips{"192.0.2.1"}, nil, "[]", Forwarded},
		"node port":          {v1.ServicePort{Port: 80, NodePort: 27017}, ips{"10.96.0.9"}, nil, nil, "[]", ServiceUsesPort},
	} {
		t.Run(name, func(t *testing.T) {
			service := &v1.Service{Spec: v1.ServiceSpec{Ports: []v1.ServicePort{test.port}, ClusterIPs: test.cluster, ExternalIPs: test.external}}
			for _, ip := range test.ingress {
				service.Status.LoadBalancer.Ingress = append(service.Status.LoadBalancer.Ingress, v1.LoadBalancerIngress{IP: ip})
			}
			without := Node{Addresses: AddressesOfNode(node), OptedIn: func(string) bool { return true }, Pods: []*v1.Pod{pod(1, "tcp", 27017)}}
			with := without
			with.Services = []*v1.Service{TrimService(service)}
			got := Decide(with)
			if before := Decide(without); !reflect.DeepEqual(before, got) && !without.ServicesThatMatter(before)(service) {
				t.Error("the Service changes the plan, but would cause no pass")
			}
			if fmt.Sprint(got.Exceptions) != test.exceptions || got.Verdicts["1"].Reason != test.reason {
				t.Errorf("got %v and %v, want %s and %s", got.Exceptions, got.Verdicts["1"], test.exceptions, test.reason)
			}
			// A node port is a Service's on every address.
			if forwarded := len(got.Forwards) > 0; forwarded != (test.port.NodePort == 0) {
				t.Errorf("the forwards are %v", got.Forwards)
			}
		})
	}
}
