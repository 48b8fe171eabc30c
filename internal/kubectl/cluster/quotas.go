package cluster

import (
	"context"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hostports.dev/scheduler/internal/ports/resources"
)

// PortQuotas returns the ResourceQuotas that limit a pool's ports, as NAMESPACE/NAME.
func (r *Reader) PortQuotas(ctx context.Context) (names []string, err error) {
	_, err = each(ctx, r, "ResourceQuotas", r.core.ResourceQuotas(metav1.NamespaceAll).List, metav1.ListOptions{}, func(quota *v1.ResourceQuota) {
		for key := range quota.Spec.Hard {
			if _, isOurs := resources.PoolOf(resources.InQuota(key)); isOurs {
				names = append(names, quota.Namespace+"/"+quota.Name)
				return
			}
		}
	})
	return names, err
}
