package endpoints

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hostports.dev/scheduler/internal/ports/podports"
)

// review reconciles the Service s, and returns the events that it gets.
func (r *rig) review() (events []string) {
	r.Helper()
	_, err := r.reviewer.Reconcile(r.Context(), client.ObjectKey{Namespace: "red", Name: "s"})
	must(r.T, err)
	for len(r.events.Events) > 0 {
		events = append(events, <-r.events.Events)
	}
	return events
}

func stockSlice(port string) *discoveryv1.EndpointSlice {
	return &discoveryv1.EndpointSlice{
		ObjectMeta: metav1.ObjectMeta{Namespace: "red", Name: "stock", Labels: map[string]string{discoveryv1.LabelServiceName: "s", discoveryv1.LabelManagedBy: "endpointslice-controller.k8s.io"}},
		Ports:      []discoveryv1.EndpointPort{{Name: &port}},
	}
}

func TestWarnings(t *testing.T) {
	const unknownName = selects + "ports: [{name: w, port: 1, protocol: TCP, targetPort: web}]"
	pod, block := testPod(t, "udp", true), testPod(t, "udp,count=3,replaces=2456", true)
	block.Annotations[podports.ReplacedKey] = "play:2456/UDP,query:2457/UDP,:2458/UDP"
	number := func(n int) *v1.Service {
		return testService(t, fmt.Sprintf("%sports: [{port: 1, protocol: UDP, targetPort: %d}]", selects, n))
	}
	for name, test := range map[string]struct {
		objects []client.Object
		want    string
	}{
		"no mistake":               {[]client.Object{testService(t, selects+gamePort), pod}, ""},
		"no pod with requests":     {[]client.Object{withLabels(testService(t, unknownName), 100)}, ""},
		"an unknown name":          {[]client.Object{testService(t, unknownName), pod, stockSlice("other")}, "Port 1/TCP: no selected pod has a request or a port named web"},
		"another pod declares it":  {[]client.Object{testService(t, unknownName), pod, stockSlice("w")}, ""},
		"this pod declares it":     {[]client.Object{testService(t, unknownName), testPod(t, "udp", false, v1.ContainerPort{Name: "web", Protocol: v1.ProtocolTCP})}, ""},
		"another protocol":         {[]client.Object{testService(t, selects+gamePort), testPod(t, "tcp", true)}, "the pods' port game is TCP"},
		"a replaced number":        {[]client.Object{number(2456), block}, "write targetPort: game, or annotate the Service with hostports.dev/target-ports: 2456=game"},
		"a block's second port":    {[]client.Object{number(2457), block}, "write targetPort: query"},
		"a block's unnamed port":   {[]client.Object{number(2458), block}, "give that container port a name"},
		"a malformed selector":     {[]client.Object{testService(t, gamePort, "app: a")}, "is not a label selector"},
		"a selector without pods":  {[]client.Object{testService(t, gamePort, "app=b"), pod}, "selects no pod"},
		"a node without addresses": {[]client.Object{testService(t, "ipFamilies: [IPv6], "+gamePort, "app=a"), pod}, "has no IP address"},
		"a contested port":         {[]client.Object{testService(t, selects+gamePort), pod, staticPod("n1", 20000, v1.ProtocolUDP)}, "Pod p is not published on a port that another pod"},
		"too many labels":          {[]client.Object{withLabels(testService(t, selects+gamePort), 65), pod}, "HostPortLabelsNotCopied The Service has 65 labels and the limit is 64"},
	} {
		got := newRig(t, test.objects...).review()
		if text := strings.Join(got, "\n"); len(got) != min(len(test.want), 1) || !strings.Contains(text, test.want) || strings.Contains(text, "blue") {
			t.Errorf("%s: the events are %q, want %q", name, got, test.want)
		}
	}
}

func TestManyUnknownNamesCostOneList(t *testing.T) {
	var ports []string
	for i := range 100 {
		ports = append(ports, fmt.Sprintf("{name: p%d, port: %[1]d, protocol: TCP, targetPort: t%[1]d}", i+1))
	}
	r := newRig(t, testService(t, selects+"ports: ["+strings.Join(ports, ",")+"]"), testPod(t, "udp", true))
	if events := r.review(); len(events) != maxPortWarnings+1 || !strings.Contains(events[maxPortWarnings], "90 more ports") {
		t.Errorf("the events are %q", events)
	}
	r.clock.Step(recheck - 1)
	if events := r.review(); len(events) > 0 || !slices.Equal(r.liveLists, []string{"*v1.EndpointSliceList"}) {
		t.Errorf("after a second review there are the new events %q, and the lists %q", events, r.liveLists)
	}
}

func TestAWarningIsRepeatedUntilItsCauseHasGone(t *testing.T) {
	r := newRig(t, testService(t, selects+gamePort), testPod(t, "tcp", true))
	for range 2 {
		if events := r.review(); len(events) != 1 || r.reviewer.misconfigured() != 1 {
			t.Fatalf("the events are %q, and %d Services count as misconfigured", events, r.reviewer.misconfigured())
		}
		r.clock.Step(reminder)
	}
	must(t, r.Client.Create(t.Context(), stockSlice("g")))
	if events := r.review(); len(events) > 0 || r.reviewer.misconfigured() != 0 {
		t.Errorf("the events are %q, and %d Services count as misconfigured", events, r.reviewer.misconfigured())
	}
}
