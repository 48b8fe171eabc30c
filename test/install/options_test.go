package install

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/test/testenv"
)

// podWith returns a pod with these requests, separated by ";", and with a spec in YAML's flow style.
func podWith(t *testing.T, namespace, requests, spec string) *v1.Pod {
	t.Helper()
	pod := testenv.Pod(namespace, "p", strings.FieldsFunc(requests, func(r rune) bool { return r == ';' })...)
	pod.Spec = v1.PodSpec{SchedulerName: testenv.SchedulerName}
	testenv.Must(t, yaml.UnmarshalStrict([]byte("{"+spec+"}"), &pod.Spec))
	return pod
}

// admit returns the pod as it would be stored, and checks that a copy of that is stored unchanged.
func (u *user) admit(t *testing.T, pod *v1.Pod) *v1.Pod {
	t.Helper()
	got, err := u.try(t, pod)
	testenv.Must(t, err)
	warnings := u.warnings
	again, err := u.try(t, &v1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, Annotations: got.Annotations}, Spec: got.Spec})
	testenv.Must(t, err)
	if diff := cmp.Diff(got.Spec, again.Spec) + cmp.Diff(got.Annotations, again.Annotations); diff != "" {
		t.Errorf("a copy of the pod was changed again:\n%s", diff)
	}
	u.warnings = warnings
	return got
}

func TestReplaces(t *testing.T) {
	const ports = `[{name: http, containerPort: 80, hostPort: 80}, {name: dns, containerPort: 53, hostPort: 53, protocol: UDP},
		{name: admin, containerPort: 81}, {containerPort: 53, hostPort: 53}]`
	u, namespace := tenant(t)
	for _, c := range []struct {
		hostNetwork       bool
		declared, removed string
	}{
		{true, "admin:81>81 ", "http:80/TCP,dns:53/UDP,:53/TCP,side:9000/TCP"},
		{false, "http:80>0 dns:53>0 admin:81>0 :53>0 side:9000>0 ", ""},
	} {
		pod := podWith(t, namespace, "web: tcp, REPLACES = Http;names: tcp+udp,replaces=dns;more: tcp,replaces=9000", fmt.Sprintf(`hostNetwork: %t,
			containers: [{name: c, image: i, ports: %s}],
			initContainers: [{name: s, image: i, restartPolicy: Always, ports: [{name: side, containerPort: 9000, hostPort: 9000}]}]`, c.hostNetwork, ports))
		got, declared := u.admit(t, pod), ""
		for _, port := range podports.Declared(got) {
			declared += fmt.Sprintf("%s:%d>%d ", port.Name, port.ContainerPort, port.HostPort)
		}
		if removed := got.Annotations[podports.ReplacedKey]; declared != c.declared || removed != c.removed {
			t.Errorf("the ports are %q, and %q were removed; want %+v", declared, removed, c)
		}
	}
}

func TestEnv(t *testing.T) {
	u, namespace := tenant(t)
	pod := podWith(t, namespace, "media: udp, ENV = Jvb_Port", `hostNetwork: true, initContainers: [{name: init, image: i}], containers: [{name: c, image: i,
		env: [{name: LISTEN, value: ":$(Jvb_Port)"}, {name: Jvb_Port, value: "10000"}, {name: JVB_PORT, value: other}, {name: Jvb_Port, value: "10001"}]}]`)
	got, ours := u.admit(t, pod), fromAnnotation("Jvb_Port", podports.PortPrefix+"media")
	want := [][]v1.EnvVar{{ours}, {ours, {Name: "LISTEN", Value: ":$(Jvb_Port)"}, {Name: "JVB_PORT", Value: "other"}}}
	// The first four are HOSTPORT_MEDIA and the addresses.
	if diff := cmp.Diff(want, [][]v1.EnvVar{got.Spec.InitContainers[0].Env[4:], got.Spec.Containers[0].Env[4:]}); diff != "" {
		t.Errorf("variables (-want +got):\n%s", diff)
	}
}
