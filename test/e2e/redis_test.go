//go:build e2e && examples

package e2e

import (
	"context"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"hostports.dev/scheduler/test/testenv"
)

// addVolumes makes volumes that name no node. So only its claim brings a pod back to its data, and on another node it would start empty.
func addVolumes(t *testing.T, namespace string, count int) {
	t.Helper()
	volumes := cluster.Client.CoreV1().PersistentVolumes()
	for i := range count {
		name := fmt.Sprint(namespace, "-", i)
		_, err := volumes.Create(t.Context(), &v1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1.PersistentVolumeSpec{
			Capacity:               v1.ResourceList{v1.ResourceStorage: resource.MustParse("1Gi")},
			AccessModes:            []v1.PersistentVolumeAccessMode{v1.ReadWriteOnce},
			PersistentVolumeSource: v1.PersistentVolumeSource{HostPath: &v1.HostPathVolumeSource{Path: "/var/lib/" + name, Type: new(v1.HostPathDirectoryOrCreate)}},
		}}, metav1.CreateOptions{})
		testenv.Must(t, err)
		t.Cleanup(func() { testenv.Must(t, volumes.Delete(context.Background(), name, metav1.DeleteOptions{})) })
	}
}

func TestRealRedisCluster(t *testing.T) {
	const keys = 600
	ns := namespace(t)
	addVolumes(t, ns, 6)
	apply(t, ns, "redis-cluster.yaml")
	members := hostPorts(t, ns, 6, "service/redis")
	must(t, "", outside(t, slices.Concat([]string{"redis-cli", "--cluster", "create", "--cluster-replicas", "1", "--cluster-yes"}, members)...)...)
	cli := func(member, commands string) (string, error) {
		host, port, _ := net.SplitHostPort(member)
		return output(t.Context(), commands, outside(t, "redis-cli", "-c", "-h", host, "-p", port)...)
	}
	healthy := func() {
		t.Helper()
		for _, member := range members {
			testenv.Eventually(t, func() error {
				out, err := cli(member, "cluster info\ncluster nodes\n")
				if err == nil && (!strings.Contains(out, "cluster_state:ok") || strings.Count(out, " connected") != 6 || strings.Contains(out, "fail ")) {
					return fmt.Errorf("%s says:\n%s", member, out)
				}
				return err
			})
		}
	}
	healthy()
	var set, read strings.Builder
	for i := range keys {
		fmt.Fprintf(&set, "set key%d value%[1]d\n", i)
		fmt.Fprintf(&read, "get key%d\n", i)
	}
	out, err := cli(members[0], set.String())
	testenv.Must(t, err)
	redirected := sets.New(regexp.MustCompile(`[0-9.]+:[0-9]+`).FindAllString(out, -1)...)
	if strings.Count(out, "OK") != keys || redirected.Len() != 3 || !sets.New(members...).IsSuperset(redirected) {
		t.Fatalf("the client was sent to %v of %v, and says:\n%.500s", sets.List(redirected), members, out)
	}
	before := awaitReady(t, ns, "app=redis", 6)
	if !slices.ContainsFunc(before, func(pod *v1.Pod) bool { return pod.Spec.NodeName != before[0].Spec.NodeName }) {
		t.Error("all the members are on one node")
	}

	unharmed := func() {
		t.Helper()
		if after := hostPorts(t, ns, 6, "service/redis"); !slices.Equal(after, members) {
			t.Fatalf("the members were %v, and are now %v", members, after)
		}
		healthy()
		out, err := cli(members[5], read.String())
		if testenv.Must(t, err); len(regexp.MustCompile(`(?m)^value[0-9]+$`).FindAllString(out, -1)) != keys {
			t.Fatalf("keys were lost:\n%.500s", out)
		}
	}

	// The StatefulSet makes its pods in order, so only the first of those that were evicted comes back at once.
	first := before[0]
	uncordon := cordon(t, nodeOf(first))
	must(t, "", program("e2e/kubectl", ns, "drain", first.Spec.NodeName, "--ignore-daemonsets", "--delete-emptydir-data")...)
	cluster.Pending(t, first, "HostPortClaim")
	uncordon()
	unharmed()

	before = awaitReady(t, ns, "app=redis", 6)
	must(t, "", program("e2e/kubectl", ns, "rollout", "restart", "statefulset/redis")...)
	for _, pod := range slices.Backward(before) {
		awaitGone(t, pod)
	}
	unharmed()
	if named := lookUp(t, "client", "tcp", "redis", ns, 6); !strings.HasPrefix(named[0], "redis-0.redis.") {
		t.Errorf("the records are %v", named)
	}
}
