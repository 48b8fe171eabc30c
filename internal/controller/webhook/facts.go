package webhook

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hostports.dev/scheduler/internal/admission"
	"hostports.dev/scheduler/internal/controller/loop"
	"hostports.dev/scheduler/internal/controller/view"
	"hostports.dev/scheduler/internal/ports/claims"
	"hostports.dev/scheduler/internal/ports/nodeconfig"
	"hostports.dev/scheduler/internal/ports/podports"
)

// patience bounds the wait for a cache that cannot be filled. It is well within the API server's wait for the webhook.
const patience = time.Second

// facts reads from the cache what the rules need to know of the cluster.
type facts struct {
	loop.Env
	options Options
}

// rulesFor returns the rules for one pod. A fact that cannot be read is left out, and then causes no refusal or warning.
func (f facts) rulesFor(ctx context.Context, request *header, pod *v1.Pod, warn bool) admission.Rules {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	r := admission.Rules{Settings: f.options.Settings}
	// A kubelet runs its own pod regardless, and to refuse the mirror would hide that pod's ports.
	if _, isMirror := pod.Annotations[v1.MirrorPodAnnotationKey]; isMirror && slices.Contains(request.UserInfo.Groups, "system:nodes") {
		r.StaticPorts = admission.Ignore
	}
	exposed, warn := r.Exposed(pod), warn && podports.HasRequests(pod)
	var poolsErr, takenErr, namespaceErr, nodesErr error
	if len(exposed) > 0 && r.StaticPorts == admission.Avoid {
		r.Taken, takenErr = f.taken(ctx, types.NamespacedName{Namespace: request.Namespace, Name: pod.Name}, exposed)
		r.SchedulerLeads = f.schedulerLeads(ctx)
	}
	if len(exposed) > 0 || warn {
		r.Pools, poolsErr = view.Pools(ctx, f.Client, f.Args)
	}
	if warn {
		found := &v1.Namespace{}
		if namespaceErr = f.Client.Get(ctx, client.ObjectKey{Name: request.Namespace}, found); namespaceErr == nil {
			r.Namespace = found
		}
	}
	if warn && (!pod.Spec.HostNetwork || podports.HasSymmetric(pod)) {
		var nodes v1.NodeList
		nodesErr = f.Client.List(ctx, &nodes, client.MatchingLabels{nodeconfig.ForwardingLabel: "true"}, client.Limit(1))
		r.NoAgent = nodesErr == nil && len(nodes.Items) == 0
	}
	if err := errors.Join(poolsErr, takenErr, client.IgnoreNotFound(namespaceErr), nodesErr); err != nil {
		klog.FromContext(ctx).Error(err, "Admitting a pod without knowing all of the cluster")
	}
	return r
}

// taken returns, for each node on which one of the ports is assigned or claimed, such a port. A pod's own claim keeps nothing from it.
func (f facts) taken(ctx context.Context, pod types.NamespacedName, ports []podports.Holding) (map[string]podports.Holding, error) {
	byNumber := map[int][]podports.Holding{}
	groups := map[string]client.MatchingFields{}
	for _, port := range ports {
		number := int(port.Ports.First)
		byNumber[number] = append(byNumber[number], port)
		near := view.AssignedNear(number)
		groups[fmt.Sprint(near)] = near
	}
	taken := map[string]podports.Holding{}
	note := func(node string, held podports.Holding) {
		for number := int(held.Ports.First); number <= int(held.Ports.Last); number++ {
			if i := slices.IndexFunc(byNumber[number], held.Overlaps); i >= 0 {
				taken[node] = byNumber[number][i]
			}
		}
	}
	for _, near := range groups {
		pods, err := view.Pods(ctx, f.Client, near)
		if err != nil {
			return nil, err
		}
		for _, pod := range pods {
			for _, held := range view.Assigned(pod) {
				note(pod.Spec.NodeName, held.Holding)
			}
		}
	}
	if !f.Claims {
		return taken, nil
	}
	kept, err := view.ClaimsInForce(ctx, f.Client, f.Clock.Now(), func(c *claims.Claim) bool { return c.NamespacedName != pod })
	for _, claim := range kept {
		for _, held := range podports.ToHoldings(claim.Ports) {
			note(claim.Node, held)
		}
	}
	return taken, err
}

func (f facts) schedulerLeads(ctx context.Context) bool {
	var lease coordinationv1.Lease
	err := f.Client.Get(ctx, client.ObjectKey{Namespace: metav1.NamespaceSystem, Name: f.options.SchedulerLease}, &lease)
	spec := lease.Spec
	return err == nil && ptr.Deref(spec.HolderIdentity, "") != "" && spec.RenewTime != nil &&
		f.Clock.Since(spec.RenewTime.Time) < time.Duration(ptr.Deref(spec.LeaseDurationSeconds, 0))*time.Second
}
