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

	"hostports.dev/scheduler/internal/controller/view"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/ports/services"
)

// Service is a summary of a Service.
type Service struct {
	metav1.ObjectMeta
	services.Selection
	Ports               []v1.ServicePort
	Families            []v1.IPFamily
	TrafficDistribution *string
	Headless            bool
	PublishNotReady     bool
}

func summarizeService(s *v1.Service) *Service {
	return &Service{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: s.Namespace, Name: s.Name, UID: s.UID, ResourceVersion: s.ResourceVersion, Labels: s.Labels,
			DeletionTimestamp: s.DeletionTimestamp, Finalizers: s.Finalizers,
		},
		Selection: services.Select(s), Ports: s.Spec.Ports, Families: s.Spec.IPFamilies, TrafficDistribution: s.Spec.TrafficDistribution,
		Headless: s.Spec.ClusterIP == v1.ClusterIPNone, PublishNotReady: s.Spec.PublishNotReadyAddresses,
	}
}

func (s *Service) reference() *v1.ObjectReference {
	return &v1.ObjectReference{APIVersion: "v1", Kind: "Service", Namespace: s.Namespace, Name: s.Name, UID: s.UID}
}

// namesPorts is false for the many Services that can have no endpoint of ours.
func (s *Service) namesPorts() bool {
	return s.Selector != nil && slices.ContainsFunc(s.Ports, func(port v1.ServicePort) bool { return s.Target(port) != "" })
}

// place is what an endpoint says about its node.
type place struct {
	known     bool
	zone      string
	addresses podports.Addresses
}

func (c *Controller) placeOf(node *view.Node) place {
	if node == nil {
		return place{}
	}
	return place{true, node.Config.Labels[v1.LabelTopologyZone], node.Config.Addresses(c.AddressPreference)}
}

// portsFor leaves out the ports that Kubernetes' own controller publishes, so that no pod gets a double share.
func portsFor(s *Service, pod *view.Pod) (ports []discoveryv1.EndpointPort) {
	for _, p := range s.Ports {
		found, _ := services.Find(pod.Ports, s.Target(p), p.Protocol)
		number := found.Host
		if !s.External {
			number = found.Container
		}
		if found.Host != 0 && (s.External || !slices.Contains(pod.Declared, view.DeclaredPort{Name: found.Name, Protocol: p.Protocol})) {
			ports = append(ports, discoveryv1.EndpointPort{Name: &p.Name, Protocol: &p.Protocol, AppProtocol: p.AppProtocol, Port: &number})
		}
	}
	return ports
}

// addressFor returns the pod's or its node's address in one family, or "".
func addressFor(s *Service, pod *view.Pod, node place, family v1.IPFamily) string {
	if s.External {
		return map[v1.IPFamily]string{v1.IPv4Protocol: node.addresses.IPv4, v1.IPv6Protocol: node.addresses.IPv6}[family]
	}
	for _, ip := range pod.IPs {
		if address, err := netip.ParseAddr(ip.IP); err == nil && address.Is6() == (family == v1.IPv6Protocol) {
			return address.String()
		}
	}
	return ""
}

// slicesFor returns the slices that the pod should have in the Service. It follows the rules of Kubernetes' own controller.
func slicesFor(s *Service, pod *view.Pod, node place) (wanted []*discoveryv1.EndpointSlice) {
	// The garbage collector removes the slices of a Service that is deleted in the foreground, and they must not come back.
	foreground := s.DeletionTimestamp != nil && slices.Contains(s.Finalizers, metav1.FinalizerDeleteDependents)
	if !s.Matches(pod.Labels) || foreground || len(pod.IPs) == 0 || !node.known && !s.PublishNotReady {
		return nil
	}
	ports := portsFor(s, pod)
	for _, family := range s.Families {
		if address := addressFor(s, pod, node, family); address != "" && len(ports) > 0 {
			wanted = append(wanted, &discoveryv1.EndpointSlice{
				ObjectMeta:  metaFor(s, pod, family),
				AddressType: discoveryv1.AddressType(family),
				Ports:       ports,
				Endpoints:   []discoveryv1.Endpoint{endpointFor(s, pod, node, address)},
			})
		}
	}
	wanted, _, _ = trafficdist.ReconcileHints(s.TrafficDistribution, wanted, nil, nil)
	return wanted
}

func metaFor(s *Service, pod *view.Pod, family v1.IPFamily) metav1.ObjectMeta {
	labels := map[string]string{}
	maps.Copy(labels, s.Labels)
	labels[discoveryv1.LabelServiceName], labels[discoveryv1.LabelManagedBy] = s.Name, Manager
	if delete(labels, v1.IsHeadlessService); s.Headless {
		labels[v1.IsHeadlessService] = ""
	}
	return metav1.ObjectMeta{
		Namespace: s.Namespace, Labels: labels,
		Name:            fmt.Sprintf("%s-hostports-%.8x", s.Name, sha256.Sum256(fmt.Appendf(nil, "%s/%s/%s", s.UID, pod.Name, family))),
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Service", Name: s.Name, UID: s.UID, Controller: new(true)}},
	}
}

func endpointFor(s *Service, pod *view.Pod, node place, address string) discoveryv1.Endpoint {
	terminating := pod.DeletionTimestamp != nil
	endpoint := discoveryv1.Endpoint{
		Addresses:  []string{address},
		Conditions: discoveryv1.EndpointConditions{Ready: new(s.PublishNotReady || pod.Ready && !terminating), Serving: new(pod.Ready), Terminating: &terminating},
		TargetRef:  &v1.ObjectReference{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		NodeName:   new(pod.Node),
	}
	if node.zone != "" {
		endpoint.Zone = &node.zone
	}
	if pod.Hostname != "" && pod.Subdomain == s.Name {
		endpoint.Hostname = new(pod.Hostname)
	}
	return endpoint
}
