package claims

import (
	"maps"
	"reflect"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
)

var (
	noon  = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	terms = Terms{TTL: 12 * time.Second, NodeWait: time.Minute}
)

// waiting returns the pod db-0 with no node. Its requests are named a, b and so on.
func waiting(requests ...string) *v1.Pod {
	pod := &v1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "red", Name: "db-0", UID: "uid", Annotations: map[string]string{}}, Spec: v1.PodSpec{HostNetwork: true}}
	for i, request := range requests {
		pod.Annotations[podports.RequestPrefix+string(rune('a'+i))] = request
	}
	return pod
}

// bound returns that pod on the node n1, where its requests start at 7000, 7100 and so on.
func bound(t *testing.T, values ...string) *v1.Pod {
	t.Helper()
	pod := waiting(values...)
	requests, err := podports.Requests(pod)
	if err != nil {
		t.Fatal(err)
	}
	var ports []podports.Assigned
	for i, r := range requests {
		ports = append(ports, r.Assign(7000+100*i))
	}
	annotations, err := podports.BindingAnnotations(pod, "n1", podports.Addresses{}, requests, ports)
	if err != nil {
		t.Fatal(err)
	}
	maps.Copy(pod.Annotations, annotations)
	pod.Spec.NodeName = "n1"
	return pod
}

func with(pod *v1.Pod, change func(*v1.Pod)) *v1.Pod {
	change(pod)
	return pod
}

func withRecord(pod *v1.Pod, record string) *v1.Pod {
	pod.Annotations[podports.RecordKey] = record
	return pod
}

func TestFor(t *testing.T) {
	for name, test := range map[string]struct {
		pod  *v1.Pod
		want string
	}{
		"only the requests with keep": {bound(t, "tcp,keep", "tcp", "tcp+udp,count=3,keep"), "a=7000/TCP,c=7200-7202/TCP+UDP"},
		"no request with keep":        {bound(t, "tcp"), ""},
		"not bound":                   {waiting("tcp,keep"), ""},
		"a copy of a bound pod":       {with(bound(t, "tcp,keep"), func(p *v1.Pod) { p.UID = "other" }), ""},
		"a record of another node":    {with(bound(t, "tcp,keep"), func(p *v1.Pod) { p.Spec.NodeName = "n2" }), ""},
		"a damaged record":            {withRecord(bound(t, "tcp,keep"), `{"keep"`), ""},
	} {
		var object v1alpha1.HostPortClaim
		if c := For(test.pod, terms); c != nil {
			c.WriteTo(&object)
		}
		if object.Status.Ports != test.want {
			t.Errorf("%s: the claim keeps %q, want %q", name, object.Status.Ports, test.want)
		}
	}
}

func TestAClaimSurvivesItsObject(t *testing.T) {
	pod := bound(t, "tcp+udp,count=3,pool=media,keep")
	pod.OwnerReferences = []metav1.OwnerReference{{Kind: "ConfigMap", Name: "other"}, {Kind: "StatefulSet", Name: "db", Controller: new(true), BlockOwnerDeletion: new(true)}}
	c := For(pod, terms)
	if want := []metav1.OwnerReference{{Kind: "StatefulSet", Name: "db"}}; !reflect.DeepEqual(c.Owners, want) {
		t.Errorf("the owners are %v, want %v", c.Owners, want)
	}
	c.AwaySince = noon
	var object v1alpha1.HostPortClaim
	c.WriteTo(&object)
	if got := Read(&object); !reflect.DeepEqual(got, c) {
		t.Errorf("read %+v, want %+v", got, c)
	}
	object.DeletionTimestamp = &metav1.Time{Time: noon}
	if got := Read(&object); got != nil {
		t.Errorf("an object that is being deleted keeps %v", got.Ports)
	}
}

func TestReadAClaimWithoutNodeWait(t *testing.T) {
	var object v1alpha1.HostPortClaim
	const stored = `spec: {node: n1, ttl: 2h0m0s, ports: [{name: a, pool: default, protocols: [TCP], port: 7000, count: 1}]}`
	if err := yaml.UnmarshalStrict([]byte(stored), &object); err != nil {
		t.Fatal(err)
	}
	if c := Read(&object); c.Terms != (Terms{TTL: 2 * time.Hour, NodeWait: DefaultTerms.NodeWait}) || !c.KeepsSame(For(bound(t, "tcp,keep"), terms)) {
		t.Errorf("read %+v", c)
	}
}

func TestKeepsSame(t *testing.T) {
	c := For(bound(t, "tcp,keep"), terms)
	moved := *c
	moved.Node = "n2"
	for name, test := range map[string]struct {
		a, b *Claim
		want bool
	}{
		"other terms":      {c, For(bound(t, "tcp,keep"), DefaultTerms), true},
		"another node":     {c, &moved, false},
		"another protocol": {c, For(bound(t, "udp,keep"), terms), false},
		"one is missing":   {nil, c, false},
		"both are missing": {nil, nil, true},
	} {
		if got := test.a.KeepsSame(test.b); got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
