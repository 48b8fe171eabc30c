package install

import (
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/test/testenv"
)

func fromAnnotation(name, key string) v1.EnvVar {
	return v1.EnvVar{Name: name, ValueFrom: &v1.EnvVarSource{FieldRef: &v1.ObjectFieldSelector{APIVersion: "v1", FieldPath: "metadata.annotations['" + key + "']"}}}
}

func TestOneAnnotationIsEnough(t *testing.T) {
	u, namespace := tenant(t)
	own := []v1.EnvVar{{Name: "LISTEN", Value: ":$(HOSTPORT_RTP)"}, {Name: "HOSTPORT_MY_GAME", Value: "mine"}}
	pod := testenv.Pod(namespace, "p", "rtp: udp, Count = 1", "my-game: udp,pool=count")
	pod.Spec.SchedulerName = ""
	pod.Spec.Containers = append(pod.Spec.Containers, v1.Container{Name: "second", Image: "i", Env: own})
	pod.Spec.InitContainers = []v1.Container{{Name: "init", Image: "i"}}
	got, err := u.try(t, pod)
	testenv.Must(t, err)

	all := []v1.EnvVar{
		fromAnnotation("HOSTPORT_MY_GAME", podports.PortPrefix+"my-game"),
		fromAnnotation("HOSTPORT_RTP", podports.PortPrefix+"rtp"),
		fromAnnotation("HOSTPORT_LAST_RTP", podports.LastPortPrefix+"rtp"),
		fromAnnotation("HOSTPORT_ADDRESS", podports.AddressKey),
		fromAnnotation("HOSTPORT_ADDRESS_IPV4", podports.AddressIPv4Key),
		fromAnnotation("HOSTPORT_ADDRESS_IPV6", podports.AddressIPv6Key),
	}
	want := [][]v1.EnvVar{all, all, slices.Concat(all[1:], own)}
	if diff := cmp.Diff(want, [][]v1.EnvVar{got.Spec.InitContainers[0].Env, got.Spec.Containers[0].Env, got.Spec.Containers[1].Env}); diff != "" {
		t.Errorf("variables (-want +got):\n%s", diff)
	}
	if got.Spec.SchedulerName != testenv.SchedulerName {
		t.Errorf("schedulerName is %q", got.Spec.SchedulerName)
	}

	again, err := u.try(t, changed(pod, func(s *v1.PodSpec) { *s = got.Spec }))
	testenv.Must(t, err)
	if diff := cmp.Diff(got.Spec, again.Spec); diff != "" {
		t.Errorf("a copy of the pod was changed again:\n%s", diff)
	}
}

func TestLargePodsAreAdmitted(t *testing.T) {
	u, namespace := tenant(t)
	for _, size := range []podSize{{64, 38, 1}, {64, 18, 200}, {1, 1000, 0}} {
		if _, err := u.try(t, size.pod(namespace)); err != nil {
			t.Errorf("%+v: %v", size, err)
		}
	}
}

func TestServiceFollowsItsAnnotation(t *testing.T) {
	u, namespace := tenant(t)
	service, err := u.CoreV1().Services(namespace).Create(t.Context(), &v1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: "s", Annotations: map[string]string{"hostports.dev/target-ports": "7078=driver"}},
		Spec:       v1.ServiceSpec{ClusterIP: v1.ClusterIPNone, Selector: map[string]string{"app": "a"}, Ports: []v1.ServicePort{{Name: "a", Port: 7078}, {Name: "b", Port: 80}}},
	}, metav1.CreateOptions{})
	testenv.Must(t, err)
	if ports := service.Spec.Ports; ports[0].TargetPort.StrVal != "driver" || ports[1].TargetPort.IntVal != 80 {
		t.Errorf("the ports are %+v", ports)
	}
	convert := func() {
		t.Helper()
		converted := service.DeepCopy()
		converted.Spec.Selector, converted.Annotations = nil, map[string]string{"hostports.dev/selector": "app=a"}
		_, err := u.CoreV1().Services(namespace).Update(t.Context(), converted, metav1.UpdateOptions{})
		testenv.Must(t, refusal(err, "delete the Service, and create it again"))
	}
	convert()

	t.Log("the same in two edits")
	_, err = shared.Client.DiscoveryV1().EndpointSlices(namespace).Create(t.Context(), &discoveryv1.EndpointSlice{
		ObjectMeta:  metav1.ObjectMeta{Name: "s-1", Labels: map[string]string{discoveryv1.LabelServiceName: "s", discoveryv1.LabelManagedBy: "endpointslice-controller.k8s.io"}},
		AddressType: discoveryv1.AddressTypeIPv4,
	}, metav1.CreateOptions{})
	testenv.Must(t, err)
	service.Spec.Selector = nil
	service, err = u.CoreV1().Services(namespace).Update(t.Context(), service, metav1.UpdateOptions{})
	testenv.Must(t, err)
	convert()
}

// podSize has as many init containers as containers, each with variables of its own.
type podSize struct{ requests, containers, variables int }

func (s podSize) pod(namespace string) *v1.Pod {
	pod := testenv.Pod(namespace, "p", manyRequests(s.requests, longestValue)...)
	var own []v1.EnvVar
	for i := range s.variables {
		own = append(own, v1.EnvVar{Name: fmt.Sprint("V", i)})
	}
	pod.Spec.Containers = nil
	for i := range s.containers {
		pod.Spec.Containers = append(pod.Spec.Containers, v1.Container{Name: fmt.Sprint("c", i), Image: "i", Env: own})
		pod.Spec.InitContainers = append(pod.Spec.InitContainers, v1.Container{Name: fmt.Sprint("i", i), Image: "i", Env: own})
	}
	return pod
}
