package monitor

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/ports/pools"
	"hostports.dev/scheduler/internal/scheduler/livepools"
	"hostports.dev/scheduler/internal/scheduler/metrics"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
)

// reportSource says whether the profile's pools can be read, and if not, why.
func reportSource(profile Profile) {
	var err error
	if profile.Live != nil {
		err = profile.Live.Err()
	}
	noCRD, forbidden := errors.Is(err, pools.ErrNoCRD), apierrors.IsForbidden(err)
	for reason, failing := range map[string]bool{"no_crd": noCRD, "forbidden": forbidden, "api_error": err != nil && !noCRD && !forbidden} {
		metrics.PoolSourceFailing.WithLabelValues(profile.Name, reason).Set(oneIf(failing))
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

// reportPools sets the metrics of the profile's pools, and drops those of pools that have gone.
func (m *Monitor) reportPools(profile Profile, byPool map[string]usage) {
	names := sets.KeySet(byPool)
	if profile.Live != nil {
		for _, object := range profile.Live.Objects() {
			names.Insert(object.Name)
		}
	}
	for name := range names {
		u, serving := byPool[name]
		metrics.PoolReady.WithLabelValues(profile.Name, name).Set(oneIf(serving))
		// Prometheus cannot see the increase with which a counter first appears.
		metrics.Assignments.WithLabelValues(profile.Name, name).Add(0)
		metrics.PoolNodes.WithLabelValues(profile.Name, name).Set(float64(u.nodes))
		metrics.PoolCapacity.WithLabelValues(profile.Name, name).Set(float64(u.capacity))
		for p, protocol := range podports.AllProtocols.Names() {
			metrics.PoolUsed.WithLabelValues(profile.Name, name, string(protocol)).Set(float64(u.used[p]))
			metrics.PoolExhaustedNodes.WithLabelValues(profile.Name, name, string(protocol)).Set(float64(u.exhausted[p]))
		}
	}
	for name := range m.reported[profile.Name].Difference(names) {
		metrics.ForgetPool(profile.Name, name)
	}
	m.reported[profile.Name] = names
}

// writeStatus writes the status of each object for which it has changed.
func writeStatus(ctx context.Context, live *livepools.Source, table *pools.Table, byPool map[string]usage) {
	for _, object := range live.Objects() {
		ready := metav1.Condition{Type: v1alpha1.ConditionReady, ObservedGeneration: object.Generation}
		if pool := table.Get(object.Name); pool != nil {
			ready.Status, ready.Reason, ready.Message = metav1.ConditionTrue, v1alpha1.ReasonServing, pool.Warning()
		} else if rejection, ok := table.Rejected(object.Name); ok {
			ready.Status, ready.Reason, ready.Message = metav1.ConditionFalse, rejection.Reason, rejection.Message
		} else {
			continue // created after the table was made, so left to the next report
		}
		u, status := byPool[object.Name], *object.Status.DeepCopy()
		status.Nodes, status.Used, status.Free = int32(u.nodes), int64(u.usedInAny), int64(u.capacity-u.usedInAny)
		meta.SetStatusCondition(&status.Conditions, ready)
		if equality.Semantic.DeepEqual(status, object.Status) {
			continue
		}
		if err := live.WriteStatus(ctx, object.Name, status); err != nil {
			klog.FromContext(ctx).Error(err, "Cannot write a pool's status", "pool", object.Name)
		}
	}
}
