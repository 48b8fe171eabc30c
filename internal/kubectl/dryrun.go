package kubectl

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"hostports.dev/scheduler/internal/kubectl/cluster"
	"hostports.dev/scheduler/internal/ports/allocator"
	"hostports.dev/scheduler/internal/ports/claims"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/ports/pools"
)

// dryRun tries pods on a snapshot as the scheduler's Filter would.
type dryRun struct {
	*session
	snapshot *cluster.Snapshot
	// catalog is nil if the user may not read the pools.
	catalog *cluster.Catalog
	// planned has the labels that the files give to namespaces.
	planned map[string]map[string]string
	// leaderless says that the scheduler is known not to be running.
	leaderless bool
}

// trial is one pod's demand, and the pools that it was made from.
type trial struct {
	pod    *v1.Pod
	demand *allocator.Demand
	pools  *pools.Table
	// withheld has the static ports of other schedulers' waiting pods.
	withheld []podports.Holding
	// awaited is set if the pod takes only the node of this claim.
	awaited *cluster.Claim
	// unsure says that the demand depends on something that the user may not read.
	unsure bool
}

// newTrial takes the subject that the pod belongs to, or nil.
func (d *dryRun) newTrial(ctx context.Context, s *subject, pod *v1.Pod) (*trial, *allocator.Refusal, error) {
	t := &trial{pod: pod, pools: &pools.Table{}}
	if requests, _ := podports.Requests(pod); len(requests) == 0 {
		if d.isForeign(pod) { // what a node has reserved is kept only from our scheduler's own pods
			pod = pod.DeepCopy()
			metav1.SetMetaDataAnnotation(&pod.ObjectMeta, podports.HandedOverKey, "true")
		}
		// Without a valid request, NewDemand does not look at the rules.
		demand, refusal := allocator.NewDemand(pod, allocator.Rules{})
		t.demand = demand
		return t, refusal, nil
	}
	if d.catalog == nil {
		t.demand, t.unsure = allocator.StaticDemand(pod), true
		return t, nil, nil
	}
	namespaceLabels, seen, err := d.namespaceLabels(ctx, pod.Namespace)
	if err != nil {
		return nil, nil, err
	}
	profile, _ := d.catalog.Profile(pod.Spec.SchedulerName)
	t.pools = d.catalog.Table(profile, cluster.Unseen{Nodes: d.snapshot.NodesUnseen, Namespace: !seen})
	t.withheld = d.withheld()
	rules := allocator.Rules{Pools: t.pools, NamespaceLabels: namespaceLabels, AddressPreference: profile.Args.AddressPreference, Withheld: t.withheld}
	rules.GroupNumber = func(group, request string) (podports.Assigned, bool) {
		return d.groupNumber(s, pod.Namespace, group, request)
	}
	if i := slices.IndexFunc(d.snapshot.Claims, func(c *cluster.Claim) bool { return c.NamespacedName == claims.NameOf(pod) }); i >= 0 {
		rules.Kept, rules.Moving = d.snapshot.Claims[i].Kept(), !d.waitsFor(pod, d.snapshot.Claims[i])
	}
	demand, refusal := claims.Demand(pod, rules, d.snapshot.ClaimsOff)
	t.demand, t.unsure = demand, !seen || d.catalog.Guessed
	return t, refusal, nil
}

// withheld returns the ports that the scheduler leaves to other schedulers' waiting pods.
func (d *dryRun) withheld() []podports.Holding {
	var ports podports.Tally
	for _, pod := range d.snapshot.Waiting {
		if d.isForeign(pod) {
			ports.Add(pod.Namespace, podports.Static(pod), 1)
		}
	}
	return ports.List()
}

// isForeign reports whether the pod is known to belong to a scheduler or a profile without the plugin.
func (d *dryRun) isForeign(pod *v1.Pod) bool {
	if d.catalog == nil {
		return false
	}
	_, ours := d.catalog.Profile(pod.Spec.SchedulerName)
	return !ours
}

// namespaceLabels returns the labels that a namespace has once the files are
// applied, and whether the user may read them.
func (d *dryRun) namespaceLabels(ctx context.Context, name string) (labels.Set, bool, error) {
	planned, inFile := d.planned[name]
	switch namespace, err := d.reader.Namespace(ctx, name); {
	case err == nil:
		return labels.Merge(namespace.Labels, planned), true, nil
	case apierrors.IsForbidden(err):
		d.console.Warnf("you may not read namespace %q, so it is taken to allow every pool and pod-network requests", name)
		return labels.Set{podports.AllowForwardingLabel: "true"}, false, nil
	case !apierrors.IsNotFound(err):
		return nil, false, err
	case !inFile:
		d.console.Warnf("namespace %q does not exist, so it is taken to have no labels", name)
	}
	return labels.Merge(labels.Set{v1.LabelMetadataName: name}, planned), true, nil
}

func (d *dryRun) explain(ctx context.Context, s *subject) (*Explanation, error) {
	e := &Explanation{Object: s.title, Namespace: s.pod.Namespace, Fits: Yes}
	switch {
	case s.live && podports.Finished(s.pod):
		e.Message = "The pod has finished, and holds no ports."
		return e, nil
	case s.live && s.pod.Spec.NodeName != "":
		d.explainBound(s.pod, e)
		return e, nil
	case !podports.HasRequests(s.pod) && len(podports.Static(s.pod)) == 0:
		e.Message = "The pod asks for no host ports."
		return e, nil
	case slices.ContainsFunc(s.staying(), func(pod *cluster.Pod) bool { return pod.Phase == cluster.Unassigned }):
		e.Fits, e.Message = No, "Some of its pods were bound without their requests being answered: delete those that kubectl hostports list shows as Unassigned."
		return e, nil
	case s.isComplete():
		e.Pods, e.Room = s.workload.replicas, s.workload.replicas
		e.Message = fmt.Sprintf("It wants %d pod(s), and has them with their ports.", e.Pods)
		return e, nil
	case podports.HasRequests(s.pod) && s.pod.Spec.NodeName != "":
		e.Fits, e.Reason, e.Message = No, allocator.InvalidRequest, "spec.nodeName skips the scheduler, so nothing answers the requests: use a nodeSelector."
		return e, nil
	}
	if d.catalog != nil && podports.HasRequests(s.pod) {
		if profile, ok := d.catalog.Profile(s.pod.Spec.SchedulerName); !ok {
			advice := fmt.Sprintf("scheduler %q does not answer requests: set spec.schedulerName to %q", s.pod.Spec.SchedulerName, profile.SchedulerName)
			if s.live || s.admitted || s.pod.Spec.SchedulerName != v1.DefaultSchedulerName {
				e.Fits, e.Reason, e.Message = No, allocator.InvalidRequest, advice+"."
				return e, nil
			}
			s.pod.Spec.SchedulerName = profile.SchedulerName // as admission does
		}
	}
	for _, c := range s.pod.Status.Conditions {
		if c.Type == v1.PodScheduled {
			e.Scheduler = c.Message
		}
	}
	nodes := d.nodesFor(s)
	t, refusal, err := d.newMemberTrial(ctx, s, s.nextMembers(1)[0], nodes)
	if err != nil {
		return nil, err
	}
	if refusal != nil {
		e.Fits, e.Reason, e.Message = No, refusal.Reason, refusal.Message+"."
		if rejection, ok := t.pools.Rejected(refusal.Pool); ok {
			e.Message += fmt.Sprintf(" HostPortPool %q does not serve: %s.", refusal.Pool, rejection.Message)
		}
		if refusal.Pool != "" && d.catalog.Guessed {
			e.Fits = Maybe
		}
		return e, nil
	}
	return e, d.tryNodes(ctx, s, t, nodes, e)
}

func (d *dryRun) tryNodes(ctx context.Context, s *subject, t *trial, nodes []*cluster.Node, e *Explanation) error {
	running := sets.New[string]()
	for _, pod := range s.staying() {
		running.Insert(pod.Node)
	}
	awaited := d.awaited(s)
	if s.workload == nil && len(awaited) > 0 {
		t.awaited = awaited[0]
	}
	for _, node := range nodes {
		fit, err := d.try(ctx, t, node)
		if err != nil {
			return err
		}
		if running.Has(node.Name) && s.workload.everyNode {
			fit = NodeFit{Node: node.Name, Fits: Yes, running: true}
		}
		e.Nodes = append(e.Nodes, fit)
	}
	d.sumUp(e)
	if e.NotChecked = notChecked; s.refusal != "" {
		return nil
	}
	if s.object == nil {
		e.NotChecked = "how many pods its operator makes, " + notChecked
	} else if err := d.placeAll(ctx, s, t, nodes, e); err != nil {
		return err
	}
	explainWaits(awaited, e)
	if d.leaderless && (s.object == nil || e.Pods > len(s.staying())) && s.pod.Spec.NodeName == "" && d.catalog.Runs(s.pod.Spec.SchedulerName) {
		e.Reason = noLeader
		e.refuse(No, fmt.Sprintf("No scheduler holds the Lease %s, so new pods wait until one does.", d.catalog.Lease))
	}
	return nil
}

func (d *dryRun) explainBound(live *v1.Pod, e *Explanation) {
	pod := d.reader.Summarize(live)
	var held []string
	for _, port := range pod.Held() {
		e.Holds = append(e.Holds, newHolder(pod, port))
		held = append(held, strings.TrimPrefix(port.Name+"="+port.String(), "="))
	}
	switch {
	case pod == nil:
		e.Message = fmt.Sprintf("The pod is bound to %s, and holds no host ports.", live.Spec.NodeName)
	case pod.Ports[0].Source == cluster.Requested:
		e.Fits = No
		e.Message = fmt.Sprintf("The pod was bound to %s without its requests being answered: create it again with the schedulerName of a profile that runs HostPorts, and no nodeName.", pod.Node)
	case pod.Distrusted:
		e.Fits = No
		e.Message = fmt.Sprintf("The pod is bound to %s, and holds %s, but its record cannot be trusted, so nothing forwards or publishes them: create it again.", pod.Node, strings.Join(held, ", "))
	default:
		e.Message = fmt.Sprintf("The pod is bound to %s, and holds %s.", pod.Node, cmp.Or(strings.Join(held, ", "), "no host ports"))
	}
	for _, number := range pod.Numbers() {
		if number.Told {
			e.Message += fmt.Sprintf(" It is only told %s.", number)
		}
	}
}
