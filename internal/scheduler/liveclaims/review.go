package liveclaims

import (
	"context"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"hostports.dev/scheduler/internal/kube/client"
	"hostports.dev/scheduler/internal/ports/claims"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
)

// writeAfter is the time that the controller has to write a bound pod's claim.
const writeAfter = 3 * time.Second

// Run ends the claims whose time is up, and passes to write those that the controller has missed, until ctx ends.
func (s *Store) Run(ctx context.Context, write func(context.Context, *claims.Claim) error) {
	context.AfterFunc(ctx, s.reviews.ShutDown)
	for name, stop := s.reviews.Get(); !stop; name, stop = s.reviews.Get() {
		var missed *claims.Claim
		s.edit(name, func(e *entry) { missed = e.unwritten })
		if missed != nil && s.Err() == nil && s.Of(name) == missed {
			err := write(ctx, missed)
			if err == nil {
				klog.FromContext(ctx).Info("Wrote a claim that the controller had missed", "claim", name)
			} else if apierrors.HasStatusCause(err, v1.NamespaceTerminatingCause) || apierrors.IsNotFound(err) {
				s.edit(name, func(e *entry) { e.unwritten = nil })
			} else {
				klog.FromContext(ctx).Error(err, "Cannot write a claim that the controller has missed; keeping its ports", "claim", name)
			}
		}
		s.reviews.Done(name)
	}
}

// Writer returns the function for Run that writes to the API server.
func Writer(api *client.Client) func(context.Context, *claims.Claim) error {
	return func(ctx context.Context, c *claims.Claim) error {
		ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
		defer cancel()
		objects := api.Claims(c.Namespace)
		object, err := objects.Get(ctx, c.Name, metav1.GetOptions{})
		switch {
		case apierrors.IsNotFound(err):
			object = &v1alpha1.HostPortClaim{}
			c.WriteTo(object)
			_, err = objects.Create(ctx, object, metav1.CreateOptions{})
		case err == nil && (!c.KeepsSame(claims.Read(object)) || object.Status.AwaySince != nil):
			ttl, nodeWait := object.Spec.TTL, object.Spec.NodeWait // only the controller knows these
			c.WriteTo(object)
			object.Spec.TTL, object.Spec.NodeWait = ttl, nodeWait
			_, err = objects.Update(ctx, object, metav1.UpdateOptions{})
		}
		return err
	}
}
