package takeover

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/retry"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"hostports.dev/scheduler/internal/scheduler/mirror"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
)

// announcePeriod is how soon a HostPortLeader is written after a failure, or after its CRD has been installed.
const announcePeriod = 5 * time.Second

// keepAnnounced names this process in the HostPortLeader from its election until ctx ends. The chart's fencing
// policy then refuses every other's binds. It closes first after the first attempt.
func (t Takeover) keepAnnounced(ctx context.Context, first chan<- struct{}) {
	select {
	case <-t.Lease.elected:
	case <-ctx.Done():
	}
	failing := false
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		attempt, cancel := context.WithTimeout(ctx, announcePeriod)
		defer cancel()
		err := retry.OnError(retry.DefaultRetry, isRace, func() error { return t.announce(attempt) })
		// Without the CRD there is no fencing policy.
		if errors.Is(mirror.Explain(err, t.Client.Discovery(), v1alpha1.HostPortLeaders), mirror.ErrNotServed) || ctx.Err() != nil {
			err = nil
		}
		if err != nil && !failing {
			klog.FromContext(ctx).Error(err, "Cannot write the HostPortLeader. If the chart's fencing policy is installed, it may refuse this scheduler's binds")
		}
		if failing = err != nil; first != nil {
			close(first)
			first = nil
		}
	}, announcePeriod)
}

func isRace(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }

// announce reads the object, then sees that the Lease is still ours, and then writes the object only if it has not changed.
// A successor takes the Lease before it writes the object. So however long this process is paused, it cannot undo that write.
func (t Takeover) announce(ctx context.Context) error {
	name, err := cache.ParseObjectName(t.Lease.Describe())
	if err != nil {
		return err
	}
	leaders, identity := t.API.Leaders(name.Namespace), t.Lease.Identity()
	leader, err := leaders.Get(ctx, name.Name, metav1.GetOptions{})
	missing := apierrors.IsNotFound(err)
	if err != nil && !missing || err == nil && leader.Holder == identity {
		return err
	}
	lease, err := t.Client.CoordinationV1().Leases(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{})
	if err != nil || ptr.Deref(lease.Spec.HolderIdentity, "") != identity {
		return err
	}
	if missing {
		_, err = leaders.Create(ctx, &v1alpha1.HostPortLeader{ObjectMeta: metav1.ObjectMeta{Name: name.Name}, Holder: identity}, metav1.CreateOptions{})
		return err
	}
	leader.Holder = identity
	_, err = leaders.Update(ctx, leader, metav1.UpdateOptions{})
	return err
}
