package cluster

import (
	"fmt"
	"io"
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	fakecore "k8s.io/client-go/kubernetes/typed/core/v1/fake"
	clienttesting "k8s.io/client-go/testing"

	"hostports.dev/scheduler/internal/kubectl/output"
)

func TestCompareNames(t *testing.T) {
	sorted := []string{"", "a", "a-1", "a-2", "a-2-b", "a-10", "a-10-9", "a-10-10", "a-b", "a9", "ab"}
	for i, a := range sorted {
		for j, b := range sorted {
			if got := CompareNames(a, b); (got < 0) != (i < j) || (got > 0) != (i > j) {
				t.Errorf("CompareNames(%q, %q) = %d", a, b, got)
			}
		}
	}
}

func TestStaticPortsKeepTheirOwnNames(t *testing.T) {
	pod := &v1.Pod{Spec: v1.PodSpec{
		Containers: []v1.Container{{Ports: []v1.ContainerPort{
			{Name: "first", HostIP: "192.0.2.1", HostPort: 80, ContainerPort: 8001},
			{Name: "second", HostIP: "192.0.2.2", HostPort: 80, ContainerPort: 8002},
		}}},
		InitContainers: []v1.Container{
			{Ports: []v1.ContainerPort{{Name: "init", HostPort: 90, ContainerPort: 9001}}},
			{Ports: []v1.ContainerPort{{Name: "sidecar", HostPort: 90, ContainerPort: 9002}}, RestartPolicy: new(v1.ContainerRestartPolicyAlways)},
		},
	}}
	var got []string
	for _, port := range (&Reader{shared: map[string]string{}}).Summarize(pod).Ports {
		got = append(got, fmt.Sprint(port.Name, " ", port.Holding, " to ", port.ContainerPort))
	}
	if want := []string{"first 80/TCP on 192.0.2.1 to 8001", "second 80/TCP on 192.0.2.2 to 8002", "sidecar 90/TCP to 9002"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// A pod is replaced under its name while the watch is down.
func TestFollowListsAgainAfterExpiry(t *testing.T) {
	fake, lists := &clienttesting.Fake{}, 0
	fake.AddReactor("list", "pods", func(clienttesting.Action) (bool, runtime.Object, error) {
		lists++
		return true, &v1.PodList{ListMeta: metav1.ListMeta{ResourceVersion: fmt.Sprint(lists)}, Items: []v1.Pod{{
			ObjectMeta: metav1.ObjectMeta{Name: "gs-0", UID: types.UID(fmt.Sprint("uid", lists))},
			Spec:       v1.PodSpec{NodeName: "n1", Containers: []v1.Container{{Ports: []v1.ContainerPort{{HostPort: 80}}}}},
		}}}, nil
	})
	fake.AddWatchReactor("pods", func(clienttesting.Action) (bool, watch.Interface, error) {
		expired := watch.NewRaceFreeFake()
		expired.Error(&apierrors.NewResourceExpired("too old").ErrStatus)
		return true, expired, nil
	})
	reader := &Reader{core: &fakecore.FakeCoreV1{Fake: fake}, console: output.NewConsole(io.Discard), shared: map[string]string{}}
	pods, err := reader.Pods(t.Context(), Query{})
	if err != nil {
		t.Fatal(err)
	}
	var events []string
	err = pods.Follow(t.Context(), func(before, after *Pod) {
		if before != nil {
			events = append(events, "-"+string(before.UID))
		}
		if after != nil {
			events = append(events, "+"+string(after.UID))
		}
	}, func() (bool, error) { return len(events) > 0, nil })
	if want := []string{"-uid1", "+uid2"}; err != nil || !slices.Equal(events, want) || len(pods.Items) != 1 {
		t.Errorf("got %v, %v and %d pods; want %v and one pod", events, err, len(pods.Items), want)
	}
}
