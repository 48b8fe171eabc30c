package podports

import (
	"errors"
	"net/netip"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"hostports.dev/scheduler/internal/ports/portset"
)

// Holding is a range of host ports that one pod keeps from all others.
type Holding struct {
	Ports     portset.Range
	Protocols Protocols
	// Address is the host address; the zero value is every address.
	Address netip.Addr
}

// Holding returns what a holds: its ports, on every address.
func (a Assigned) Holding() Holding { return Holding{Ports: a.Range(), Protocols: a.Protocols} }

// ToHoldings converts assigned ports to holdings. A number that the pod is only told gives none.
func ToHoldings(ports []Assigned) []Holding {
	holdings := make([]Holding, 0, len(ports))
	for _, a := range ports {
		if !a.Told {
			holdings = append(holdings, a.Holding())
		}
	}
	return holdings
}

// Overlaps reports whether two pods on one node could not hold h and o.
func (h Holding) Overlaps(o Holding) bool {
	return h.Protocols&o.Protocols != 0 && h.Ports.Overlaps(o.Ports) && (covers(h.Address, o.Address) || covers(o.Address, h.Address))
}

func covers(a, b netip.Addr) bool {
	return !a.IsValid() || a == b || a == netip.IPv6Unspecified() && b.Is6()
}

// String returns a form such as "80/TCP" or "80/TCP on 192.0.2.1".
func (h Holding) String() string {
	s := h.Ports.String() + "/" + h.Protocols.String()
	if h.Address.IsValid() {
		s += " on " + h.Address.String()
	}
	return s
}

// HasPorts reports whether the pod asks for, or may hold, any host port. It
// parses nothing and allocates nothing.
func HasPorts(pod *v1.Pod) bool {
	for key := range pod.Annotations {
		if key == RecordKey || IsRequestKey(key) || strings.HasPrefix(key, PortPrefix) {
			return true
		}
	}
	for range hostPorts(pod, false) {
		return true
	}
	return false
}

// Finished reports whether the pod has stopped for good, and so holds nothing.
// A pod that is only terminating has not.
func Finished(pod *v1.Pod) bool {
	return pod.Status.Phase == v1.PodSucceeded || pod.Status.Phase == v1.PodFailed
}

// HasStarted reports whether the pod's status shows that any of its containers has run.
func HasStarted(pod *v1.Pod) bool {
	hasRun := func(c v1.ContainerStatus) bool {
		return c.State.Running != nil || c.State.Terminated != nil || c.RestartCount > 0
	}
	return pod.Status.Phase == v1.PodRunning || slices.ContainsFunc(pod.Status.InitContainerStatuses, hasRun) || slices.ContainsFunc(pod.Status.ContainerStatuses, hasRun)
}

// Salvage returns the assigned ports that a bound pod's annotations still suggest,
// if its record is missing or unreadable. Where the protocol is unknown, it holds
// the port in all. A pod holds what Static, RecordOf and Salvage return.
func Salvage(pod *v1.Pod) []Holding {
	_, err := RecordOf(pod)
	copied := pod.Annotations[RecordKey] != "" && errors.Is(err, ErrNoRecord)
	if err == nil || copied || pod.Spec.NodeName == "" {
		return nil
	}
	var holdings []Holding
	hold := func(first, count int, protocols Protocols) {
		if protocols == 0 {
			protocols = AllProtocols
		}
		if isSpan(first, 1) {
			holdings = append(holdings, Holding{Ports: portset.Span(first, min(max(count, 1), portset.MaxPort-first+1)), Protocols: protocols})
		}
	}
	for key, value := range pod.Annotations {
		name, isPort := strings.CutPrefix(key, PortPrefix)
		first, ok := portset.ParsePort(value)
		if !isPort || !ok {
			continue
		}
		var request Request
		if value, has := pod.Annotations[RequestPrefix+name]; has {
			request, _ = ParseRequest(name, value) // the zero Request stands for "unknown"
		}
		count := request.Count
		if last, ok := portset.ParsePort(pod.Annotations[LastPortPrefix+name]); ok {
			count = max(count, int(last)-int(first)+1)
		}
		hold(int(first), count, request.Protocols)
	}
	partial, _ := decodeRecord(pod.Annotations[RecordKey])
	for _, a := range partial.Ports {
		hold(a.Port, a.Count, a.Protocols)
	}
	return holdings
}

// IsReady reports whether the pod's Ready condition is true.
func IsReady(pod *v1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c v1.PodCondition) bool { return c.Type == v1.PodReady && c.Status == v1.ConditionTrue })
}
