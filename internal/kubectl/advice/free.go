package advice

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"

	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/ports/portset"
)

// This file chooses the requests for a pod that has none.

// fixedPort is a container port that ties the pod to one of its node's numbers.
type fixedPort struct {
	name      string
	protocols podports.Protocols
}

// free gives the pod a request for each fixed port. Consecutive ports become one block,
// because a server that is given the first may count on from there.
func (r *review) free() {
	fixed := r.fixedPorts()
	numbers, used := slices.Sorted(maps.Keys(fixed)), sets.New[string]()
	for len(numbers) > 0 {
		first, count := numbers[0], 1
		for count < len(numbers) && numbers[count] == first+int32(count) && fixed[numbers[count]].protocols == fixed[first].protocols {
			count++
		}
		value := fmt.Sprintf("%s,replaces=%d", strings.ToLower(fixed[first].protocols.String()), first)
		if count > 1 {
			value += fmt.Sprintf(",count=%d", count)
		}
		name := fixed[first].name
		if _, err := podports.ParseRequest(name, ""); err != nil || used.Has(name) {
			name = fmt.Sprintf("port-%d", first)
		}
		used.Insert(name)
		r.annotate(podports.RequestPrefix+name, value)
		r.Frees, numbers = true, numbers[count:]
	}
	if r.Frees && !r.pod.Spec.HostNetwork {
		r.notef("On the pod network, requests need the chart's agent.enabled, and the label %s=true on the namespace.", podports.AllowForwardingLabel)
	}
}

// fixedPorts returns them by the number on which the process listens.
func (r *review) fixedPorts() map[int32]fixedPort {
	fixed := map[int32]fixedPort{}
	add := func(number int32, name string, protocols podports.Protocols) {
		if number > 0 && number <= portset.MaxPort && protocols != 0 { // the API server refuses any other
			fixed[number] = fixedPort{cmp.Or(fixed[number].name, name), fixed[number].protocols | protocols}
		}
	}
	for holding, port := range podports.StaticDeclarations(r.pod) {
		if add(port.ContainerPort, port.Name, holding.Protocols); holding.Address.IsValid() && !r.pod.Spec.HostNetwork {
			r.notef("Host port %s would be open on every address of the node, as all assigned ports are.", holding)
		}
	}
	if !r.pod.Spec.HostNetwork {
		return fixed
	}
	// On the host network the process also has the numbers that are probed or scraped without being declared.
	for c := range podports.Lifelong(r.pod) {
		for _, action := range actionsOf(c) {
			add(ownPortOf(action), "", podports.TCP)
		}
	}
	scraped, _ := portset.ParsePort(r.pod.Annotations[podports.ScrapePortKey]) // 0 stands for none
	add(int32(scraped), "", podports.TCP)
	return fixed
}

// ownPortOf returns the number on the pod's own node to which a probe or hook connects, or 0.
func ownPortOf(action v1.ProbeHandler) int32 {
	var host string
	var port intstr.IntOrString
	switch {
	case action.HTTPGet != nil:
		host, port = action.HTTPGet.Host, action.HTTPGet.Port
	case action.TCPSocket != nil:
		host, port = action.TCPSocket.Host, action.TCPSocket.Port
	case action.GRPC != nil:
		return action.GRPC.Port
	}
	if !slices.Contains([]string{"", "localhost", "127.0.0.1", "::1"}, host) {
		return 0
	}
	return port.IntVal
}
