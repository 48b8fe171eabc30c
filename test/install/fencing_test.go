package install

import (
	"context"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hostports.dev/scheduler/pkg/apis/v1alpha1"
	"hostports.dev/scheduler/test/testenv"
)

const fenced = "no longer holds the lease"

// fence plays the scheduler's replicas against the fencing policy.
type fence struct {
	*testing.T
	cluster *testenv.Cluster
}

func removeLease(t *testing.T, c *testenv.Cluster) {
	if err := c.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Delete(context.Background(), release, metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
		testenv.Must(t, err)
	}
}

// elect names the leader, or with "" leaves the cluster without one.
func (f fence) elect(holder string) {
	leaders := api(f.T, f.cluster).Leaders(metav1.NamespaceSystem)
	if err := leaders.Delete(context.Background(), release, metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
		testenv.Must(f, err)
	}
	if holder != "" {
		testenv.Eventually(f, func() error { // a CRD that has just been installed takes a moment
			_, err := leaders.Create(f.Context(), &v1alpha1.HostPortLeader{ObjectMeta: metav1.ObjectMeta{Name: release}, Holder: holder}, metav1.CreateOptions{})
			return err
		})
	}
}

// expect waits until a bind sent with this field manager is refused with want, or else accepted.
func (f fence) expect(fieldManager, want string) {
	f.Helper()
	pod := f.cluster.Create(f, plainPod(f.cluster.Namespace(f, nil), "p"))
	pods := as(f.cluster, schedulerUser).CoreV1().Pods(pod.Namespace)
	testenv.Eventually(f, func() error {
		return refusal(pods.Bind(f.Context(), binding(pod, nil), metav1.CreateOptions{DryRun: dryRun.DryRun, FieldManager: fieldManager}), want)
	})
}

func TestFencing(t *testing.T) {
	f := fence{t, shared}
	f.elect("a")
	f.expect("hostports-leader:b", fenced)
	f.expect("hostports-leader:a", "")
	f.expect("kube-scheduler", "")
	f.expect("", "")

	f.elect("b")
	f.expect("hostports-leader:a", fenced)
	f.expect("hostports-leader:b", "")

	f.elect("")
	f.expect("hostports-leader:a", "")
	f.expect("", "")
}
