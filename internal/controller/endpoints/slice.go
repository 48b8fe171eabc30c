package endpoints

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/endpointslice/trafficdist"

	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/ports/services"
)

// This file says which slices a pod should have in a Service. It does no I/O.

const (
	// maxLabels is the most labels that are copied from a Service, since each of its pods' slices has a copy.
	maxLabels = 64
	// proxyNameLabel tells kube-proxy to leave a Service to another proxy, and so is copied in any case.
	proxyNameLabel = "service.kubernetes.io/service-proxy-name"
)

// service is a Service with its parsed selector.
type service struct {
	*v1.Service
	services.Selection
}

func newService(object *v1.Service) *service { return &service{object, services.Select(object)} }

// namesPorts is false for the many Services that can have no endpoint of ours.
func (s *service) namesPorts() bool {
	return s.Selector != nil && slices.ContainsFunc(s.Spec.Ports, func(port v1.ServicePort) bool { return s.Target(port) != "" })
}

// backend is a pod, with what its endpoints depend on.
type backend struct {
	*v1.Pod
	ports   []services.Port
	node    place
	clashes []podports.Clash
}

// declares reports whether Kubernetes' own controller finds a port's name in the pod.
func (b backend) declares(name string, protocol v1.Protocol) bool {
	return slices.ContainsFunc(podports.Declared(b.Pod), func(port v1.ContainerPort) bool { return port.Name == name && port.Protocol == protocol })
}

func (b backend) isContested(port discoveryv1.EndpointPort) bool {
	return services.IsContested(port, b.Pod, b.clashes)
}

// portsFor leaves out the ports that Kubernetes' own controller publishes, so that no pod gets a double share.
func portsFor(s *service, b backend) (ports []discoveryv1.EndpointPort) {
	for _, p := range s.Spec.Ports {
		found, _ := services.Find(b.ports, s.Target(p), p.Protocol)
		number := found.Host
		if !s.External {
			number = found.Container
		}
		if found.Host != 0 && (s.External || !b.declares(found.Name, p.Protocol)) {
			ports = append(ports, discoveryv1.EndpointPort{Name: &p.Name, Protocol: &p.Protocol, AppProtocol: p.AppProtocol, Port: &number})
		}
	}
	return ports
}

// addressFor returns the pod's or its node's address in one family, or "".
func addressFor(s *service, b backend, family v1.IPFamily) string {
	switch {
	case s.External && family == v1.IPv6Protocol:
		return b.node.addresses.IPv6
	case s.External:
		return b.node.addresses.IPv4
	}
	for _, ip := range b.Status.PodIPs {
		if address, err := netip.ParseAddr(ip.IP); err == nil && address.Is6() == (family == v1.IPv6Protocol) {
			return address.String()
		}
	}
	return ""
}

// slicesFor returns the slices that the pod should have in the Service. It follows the rules of Kubernetes' own controller.
func slicesFor(s *service, b backend) (wanted []*discoveryv1.EndpointSlice) {
	if !s.Matches(b.Labels) || len(b.Status.PodIPs) == 0 || !b.node.known && !s.Spec.PublishNotReadyAddresses {
		return nil
	}
	ports := slices.DeleteFunc(portsFor(s, b), b.isContested)
	for _, family := range s.Spec.IPFamilies {
		if address := addressFor(s, b, family); address != "" && len(ports) > 0 {
			wanted = append(wanted, &discoveryv1.EndpointSlice{
				ObjectMeta: metav1.ObjectMeta{
					Namespace: s.Namespace, Labels: labelsFor(s),
					Name: fmt.Sprintf("%s-hostports-%.8x", s.Name, sha256.Sum256(fmt.Appendf(nil, "%s/%s/%s", s.UID, b.Name, family))),
					// The garbage collector keeps an object while any owner lives, so the Service must not be one.
					OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: b.Name, UID: b.UID, Controller: new(true)}},
				},
				AddressType: discoveryv1.AddressType(family),
				Ports:       slices.Clone(ports),
				Endpoints:   []discoveryv1.Endpoint{endpointFor(s, b, address)},
			})
		}
	}
	wanted, _, _ = trafficdist.ReconcileHints(s.Spec.TrafficDistribution, wanted, nil, nil)
	return wanted
}

func labelsFor(s *service) map[string]string {
	labels := map[string]string{}
	if len(s.Labels) <= maxLabels {
		maps.Copy(labels, s.Labels)
	} else if proxy, ok := s.Labels[proxyNameLabel]; ok {
		labels[proxyNameLabel] = proxy
	}
	labels[discoveryv1.LabelServiceName], labels[discoveryv1.LabelManagedBy] = s.Name, services.Manager
	delete(labels, v1.IsHeadlessService)
	if s.Spec.ClusterIP == v1.ClusterIPNone {
		labels[v1.IsHeadlessService] = ""
	}
	return labels
}

func endpointFor(s *service, b backend, address string) discoveryv1.Endpoint {
	terminating := b.DeletionTimestamp != nil
	serving := podports.IsReady(b.Pod)
	endpoint := discoveryv1.Endpoint{
		Addresses:  []string{address},
		Conditions: discoveryv1.EndpointConditions{Ready: new(s.Spec.PublishNotReadyAddresses || serving && !terminating), Serving: &serving, Terminating: &terminating},
		TargetRef:  &v1.ObjectReference{Kind: "Pod", Namespace: b.Namespace, Name: b.Name, UID: b.UID},
		NodeName:   new(b.Spec.NodeName),
	}
	if b.node.zone != "" {
		endpoint.Zone = new(b.node.zone)
	}
	if b.Spec.Hostname != "" && b.Spec.Subdomain == s.Name {
		endpoint.Hostname = new(b.Spec.Hostname)
	}
	return endpoint
}
