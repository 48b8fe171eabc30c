package install

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"hostports.dev/scheduler/internal/ports/portset"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
	"hostports.dev/scheduler/test/testenv"
)

// addPool creates a pool that is deleted with the test.
func addPool(t *testing.T, c *testenv.Cluster, name, ports string) {
	t.Helper()
	testenv.Must(t, testenv.AwaitCRD(t.Context(), c.Config))
	testenv.Must(t, createPool(t, c, name, v1alpha1.PoolSpec{Ports: ports}, metav1.CreateOptions{}))
	t.Cleanup(func() {
		testenv.Must(t, dynamic.NewForConfigOrDie(c.Config).Resource(v1alpha1.HostPortPools).Delete(context.Background(), name, metav1.DeleteOptions{}))
	})
}

// startLeader starts a scheduler that leads at once. The policy on static ports needs one to summarize the pools.
func startLeader(t *testing.T, c *testenv.Cluster) *replica {
	t.Helper()
	removeLease(t, c)
	_, err := c.Client.CoordinationV1().Leases(testenv.ChartNamespace).Create(t.Context(), testenv.ReleasedLease(release), metav1.CreateOptions{})
	testenv.Must(t, err)
	t.Cleanup(func() { removeLease(t, c) })
	return startReplica(t, c)
}

// staticPod returns a pod of the default scheduler with a static host port.
func staticPod(namespace string, port int32) *v1.Pod {
	return testenv.WithHostPort(plainPod(namespace, "p"), "", port, v1.ProtocolUDP)
}

// warned returns nil if the last request drew one warning that contains want, or none for an empty want.
func (u *user) warned(want string) error {
	if want == "" && len(u.warnings) == 0 || want != "" && len(u.warnings) == 1 && strings.Contains(u.warnings[0], want) {
		return nil
	}
	return fmt.Errorf("the warnings are %q, want %q", u.warnings, want)
}

func (u *user) awaitWarning(t *testing.T, pod *v1.Pod, want string) {
	t.Helper()
	testenv.Eventually(t, func() error {
		_, err := u.try(t, pod)
		testenv.Must(t, err)
		return u.warned(want)
	})
}

func TestStaticPortInsideAPoolDrawsAWarning(t *testing.T) {
	u, namespace := tenant(t)
	startLeader(t, shared)
	addPool(t, shared, "media", " 10000 - 10009, 016000,")
	addPool(t, shared, "tools", "9000")
	u.awaitWarning(t, staticPod(namespace, 9000), "host port 9000 is inside the pool tools")

	ours := func(s *v1.PodSpec) { s.SchedulerName = testenv.SchedulerName }
	implicit := changed(plainPod(namespace, "p"), func(s *v1.PodSpec) {
		s.HostNetwork, s.Containers[0].Ports = true, []v1.ContainerPort{{ContainerPort: 10005}}
	})
	for name, tc := range map[string]staticCase{
		"below":               {staticPod(namespace, 9999), ""},
		"first":               {staticPod(namespace, 10000), "the pool media"},
		"last":                {staticPod(namespace, 10009), "the pool media"},
		"above":               {staticPod(namespace, 10010), ""},
		"single":              {staticPod(namespace, 16000), "the pool media"},
		"the built-in pool":   {staticPod(namespace, 29999), "host port 29999 is inside a pool"},
		"hostNetwork":         {implicit, "host port 10005"},
		"only containerPort":  {changed(implicit.DeepCopy(), func(s *v1.PodSpec) { s.HostNetwork = false }), ""},
		"our scheduler":       {changed(staticPod(namespace, 10000), ours), ""},
		"ours, with nodeName": {changed(changed(staticPod(namespace, 10000), ours), func(s *v1.PodSpec) { s.NodeName = "n" }), "the pool media"},
		"an init container": {changed(staticPod(namespace, 10000), func(s *v1.PodSpec) {
			s.InitContainers, s.Containers = s.Containers, []v1.Container{{Name: "other", Image: "i"}}
		}), "the pool media"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := u.try(t, tc.pod)
			testenv.Must(t, err)
			testenv.Must(t, u.warned(tc.want))
			u.warnings = nil
			_, err = u.AppsV1().Deployments(namespace).Create(t.Context(), deployment(tc.pod), dryRun)
			testenv.Must(t, err)
			testenv.Must(t, u.warned(tc.want))
		})
	}

	mirror := changed(staticPod(namespace, 10000), func(s *v1.PodSpec) { s.NodeName = "n" })
	as(shared, alice, "system:nodes").awaitWarning(t, mirror, "")

	// Every digit of the summary's bitmap, and a page that is full.
	ports := portset.MustParse("12288-12543")
	for digit := range 16 {
		for bit := range 4 {
			if digit>>bit&1 == 1 {
				ports = ports.Union(portset.New(portset.Span(12224+4*digit+bit, 1)))
			}
		}
	}
	addPool(t, shared, "patterned", ports.String())
	u.awaitWarning(t, staticPod(namespace, 12543), "the pool patterned")
	for port := 12223; port <= 12290; port++ {
		_, err := u.try(t, staticPod(namespace, int32(port)))
		if testenv.Must(t, err); (len(u.warnings) > 0) != ports.Contains(portset.Span(port, 1)) {
			t.Errorf("port %d draws the warnings %q", port, u.warnings)
		}
	}

	// A pool that overlaps an older one does not serve.
	addPool(t, shared, "wider", "9000-9001")
	addPool(t, shared, "youngest", "9002")
	u.awaitWarning(t, staticPod(namespace, 9002), "the pool youngest")
	u.awaitWarning(t, staticPod(namespace, 9001), "")
}

func TestSummaryFollowsThePoolsAndOutlastsTheScheduler(t *testing.T) {
	u, namespace := tenant(t)
	leader := startLeader(t, shared)
	addPool(t, shared, "moving", "8000")
	u.awaitWarning(t, staticPod(namespace, 8000), "the pool moving")
	custom := dynamic.NewForConfigOrDie(shared.Config)
	_, err := custom.Resource(v1alpha1.HostPortPools).Patch(t.Context(), "moving", types.MergePatchType, []byte(`{"spec":{"ports":"8001"}}`), metav1.PatchOptions{})
	testenv.Must(t, err)
	u.awaitWarning(t, staticPod(namespace, 8001), "the pool moving")
	u.awaitWarning(t, staticPod(namespace, 8000), "")

	summaries := custom.Resource(v1alpha1.HostPortPoolSummaries)
	_, err = summaries.Patch(t.Context(), "cluster", types.MergePatchType, []byte(`{"pools":null}`), metav1.PatchOptions{})
	testenv.Must(t, err)
	restored := func() error {
		summary, err := summaries.Get(t.Context(), "cluster", metav1.GetOptions{})
		if err == nil && (summary.Object["pools"] == nil || len(summary.GetManagedFields()) > 0) {
			return errors.New("the summary has no pools, or has managed fields")
		}
		return err
	}
	testenv.Eventually(t, restored)
	testenv.Must(t, summaries.Delete(t.Context(), "cluster", metav1.DeleteOptions{}))
	testenv.Eventually(t, restored)

	leader.Stop()
	u.awaitWarning(t, staticPod(namespace, 8001), "the pool moving")
	testenv.Must(t, summaries.Delete(t.Context(), "cluster", metav1.DeleteOptions{}))
	u.awaitWarning(t, staticPod(namespace, 8001), "")
}

// everyNth returns count numbers from first on, with step between them.
func everyNth(first, step, count int) []int {
	numbers := make([]int, count)
	for i := range numbers {
		numbers[i] = first + i*step
	}
	return numbers
}

// rangesAt returns a pool's ports: a range of this width at each start.
func rangesAt(starts []int, width int) string {
	parts := make([]string, len(starts))
	for i, start := range starts {
		if parts[i] = strconv.Itoa(start); width > 1 {
			parts[i] += "-" + strconv.Itoa(start+width-1)
		}
	}
	return strings.Join(parts, ",")
}

// withHostPorts returns a pod of the default scheduler that has the ports, perContainer to a container.
func withHostPorts(namespace string, perContainer int, ports ...[]int) *v1.Pod {
	pod := plainPod(namespace, "p")
	pod.Spec.Containers = nil
	for numbers := range slices.Chunk(slices.Concat(ports...), perContainer) {
		container := v1.Container{Name: "c" + strconv.Itoa(len(pod.Spec.Containers)), Image: "i"}
		for _, port := range numbers {
			container.Ports = append(container.Ports, v1.ContainerPort{HostPort: int32(port), ContainerPort: int32(port)})
		}
		pod.Spec.Containers = append(pod.Spec.Containers, container)
	}
	return pod
}

// mostPorts returns a pod with nearly as many ports as the policies check, all below 10000 but the last.
func mostPorts(namespace string, last int) *v1.Pod {
	pod := withHostPorts(namespace, 200, slices.Repeat(everyNth(1, 1, 9800), 5), []int{last})
	for i, container := range pod.Spec.Containers {
		for j := range container.Ports {
			container.Ports[j].HostIP = fmt.Sprint("::", i)
		}
	}
	return pod
}

// The policy that reads pools lets a pod through on any error, and passing CEL's cost limit is one.
func TestDenyHoldsForPodsWithManyPorts(t *testing.T) {
	c := testenv.New(t, server())
	testenv.Must(t, applyYAML(t.Context(), c, users))
	testenv.Must(t, helmInstall(c, "--set=policies.staticPorts.action=Deny"))
	u, namespace := as(c, alice), c.Namespace(t, nil)
	startLeader(t, c)

	const all = 1 << 16
	pod := func(ports ...[]int) *v1.Pod { return withHostPorts(namespace, all, ports...) }
	twenty, between := rangesAt(everyNth(10000, 400, 20), 50), slices.DeleteFunc(everyNth(10000, 1, 8000), func(n int) bool { return n%400 < 50 })
	longest, odd := rangesAt(everyNth(10000, 2, 2730), 1), everyNth(10001, 2, 2730)
	hostNetwork := func(s *v1.PodSpec) { s.HostNetwork = true }
	for _, pool := range []struct {
		ports string
		cases map[string]staticCase
	}{
		{twenty, map[string]staticCase{
			"none inside":          {pod(between), ""},
			"one inside":           {pod(between, []int{17649}), "host port 17649 is inside the pool"},
			"on the host network":  {changed(pod(between, []int{10000}), hostNetwork), "host port 10000 is inside the pool"},
			"a container for each": {withHostPorts(namespace, 1, between[:2000], []int{10449}), "host port 10449 is inside the pool"},
			"in the built-in pool": {pod(between, []int{20000}), "host port 20000 is inside a pool"},
			"too many":             {pod(everyNth(1, 1, 50000)), "too many ports to check"},
			"our scheduler":        {changed(pod(everyNth(1, 1, 50000)), func(s *v1.PodSpec) { s.SchedulerName = testenv.SchedulerName }), ""},
		}},
		{longest, map[string]staticCase{
			"none among single ports": {pod(odd), ""},
			"one among single ports":  {pod(odd, []int{15458}), "host port 15458 is inside the pool"},
		}},
		{twenty + "," + twenty + ",40000-65535,50000-60000", map[string]staticCase{
			"none in overlapping ranges":      {pod(between), ""},
			"the most ports, the last inside": {mostPorts(namespace, 65535), "host port 65535 is inside the pool"},
			"the most ports, all inside":      {withHostPorts(namespace, 200, everyNth(40000, 1, 25000)), "host port 40000 is inside the pool"},
			"the last port":                   {pod(between, []int{65535}), "host port 65535 is inside the pool"},
		}},
	} {
		name := fmt.Sprintf("ranges-%d", strings.Count(pool.ports, ",")+1)
		t.Run(name, func(t *testing.T) {
			addPool(t, c, name, pool.ports)
			testenv.Eventually(t, func() error {
				_, err := u.try(t, staticPod(namespace, 10000))
				return refusal(err, "inside the pool "+name)
			})
			for name, tc := range pool.cases {
				t.Run(name, func(t *testing.T) {
					_, err := u.try(t, tc.pod)
					testenv.Must(t, refusal(err, tc.want))
				})
			}
		})
	}
}

type staticCase struct {
	pod  *v1.Pod
	want string
}
