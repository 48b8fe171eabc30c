package cluster

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// renewal is longer than the two seconds after which a leader renews its lease.
const renewal = 3 * time.Second

// LacksLeader reports whether the scheduler that the cluster's ConfigMap describes is known to have no leader.
func (r *Reader) LacksLeader(ctx context.Context, c *Catalog) (bool, error) {
	if !c.stored || c.Lease.Name == "" {
		return false, nil
	}
	var first string
	for {
		lease, err := r.leases.Leases(c.Lease.Namespace).Get(ctx, c.Lease.Name, metav1.GetOptions{})
		switch {
		case apierrors.IsForbidden(err):
			r.console.Warnf("you may not read the Lease %s, so a scheduler is taken to be running", c.Lease)
			return false, nil
		case apierrors.IsNotFound(err):
			return true, nil
		case err != nil:
			return false, err
		case first != "":
			return lease.ResourceVersion == first, nil
		case ptr.Deref(lease.Spec.HolderIdentity, "") != "" && lease.Spec.RenewTime != nil &&
			r.clock.Since(lease.Spec.RenewTime.Time) < time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0))*time.Second:
			return false, nil
		}
		// This machine's clock may be wrong, or a standby about to take over.
		first = lease.ResourceVersion
		select {
		case <-r.clock.After(renewal):
		case <-ctx.Done():
		}
	}
}
