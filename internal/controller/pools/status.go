package pools

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"hostports.dev/scheduler/internal/controller/loop"
	"hostports.dev/scheduler/internal/controller/view"
	"hostports.dev/scheduler/internal/ports/allocator"
	"hostports.dev/scheduler/internal/ports/claims"
	"hostports.dev/scheduler/internal/ports/nodeconfig"
	portpools "hostports.dev/scheduler/internal/ports/pools"
	"hostports.dev/scheduler/pkg/apis/config"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
)

// period is the least time between two reports that pods, claims or nodes bring about.
const period = 5 * time.Second

// reporter writes the pools' status and metrics.
type reporter struct {
	loop.Env
	gauges *gauges
	tally  *tally

	mu    sync.Mutex
	stale sets.Set[string] // the nodes that have changed since they were counted
}

func addReporter(env loop.Env) error {
	r := newReporter(env)
	sources := append(poolSources(env), loop.Watch(env, &v1.Node{}, r.nodeChanged), loop.Watch(env, &v1.Pod{}, r.podChanged))
	if env.Claims {
		sources = append(sources, loop.Watch(env, &v1alpha1.HostPortClaim{}, r.claimChanged))
	}
	return loop.Add(env, loop.Loop[all]{Name: "pools", Reconcile: r.reconcile, Sources: sources})
}

func newReporter(env loop.Env) *reporter {
	return &reporter{Env: env, gauges: newGauges(env), tally: newTally(&portpools.Table{}), stale: sets.New[string]()}
}

func (r *reporter) nodeChanged(_ context.Context, before, after *v1.Node, q queue) {
	if before == nil || after == nil || !maps.Equal(before.Labels, after.Labels) || !nodeconfig.SameAnnotations(before, after) {
		r.touch(cmp.Or(after, before).Name, q)
	}
}

func (r *reporter) podChanged(_ context.Context, before, after *v1.Pod, q queue) {
	if before != nil && after != nil && before.UID == after.UID && before.Spec.NodeName == after.Spec.NodeName && maps.Equal(before.Annotations, after.Annotations) {
		return
	}
	for _, pod := range [...]*v1.Pod{before, after} {
		if pod != nil && pod.Spec.NodeName != "" {
			r.touch(pod.Spec.NodeName, q)
		}
	}
}

// claimChanged is also how the end of a claim is noticed, because the loop claims then deletes it.
func (r *reporter) claimChanged(_ context.Context, before, after *v1alpha1.HostPortClaim, q queue) {
	for _, claim := range [...]*v1alpha1.HostPortClaim{before, after} {
		if claim != nil {
			r.touch(claim.Spec.Node, q)
		}
	}
}

func (r *reporter) touch(node string, q queue) {
	r.markStale(node)
	q.AddAfter(all{}, period)
}

func (r *reporter) markStale(nodes ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stale.Insert(nodes...)
}

func (r *reporter) takeStale() (stale sets.Set[string]) {
	r.mu.Lock()
	defer r.mu.Unlock()
	stale, r.stale = r.stale, sets.New[string]()
	return stale
}

func (r *reporter) reconcile(ctx context.Context, _ all) (reconcile.Result, error) {
	var objects v1alpha1.HostPortPoolList
	if r.Args.PoolSource == config.PoolSourceAPI {
		if err := r.Client.List(ctx, &objects); err != nil {
			return reconcile.Result{}, err
		}
	}
	if table := view.TableOf(r.Args, objects.Items); table != r.tally.table {
		r.tally = r.tally.under(table)
	}
	stale := r.takeStale()
	if err := r.count(ctx, stale); err != nil {
		r.markStale(stale.UnsortedList()...)
		return reconcile.Result{}, err
	}
	names := sets.New[string]()
	for _, pool := range r.tally.table.Serving() {
		names.Insert(pool.Name)
	}
	for i := range objects.Items {
		names.Insert(objects.Items[i].Name)
	}
	r.gauges.report(names, r.tally)
	var errs []error
	for i := range objects.Items {
		errs = append(errs, r.writeStatus(ctx, &objects.Items[i]))
	}
	return reconcile.Result{}, errors.Join(errs...)
}

// count brings the tally up to date for these nodes.
func (r *reporter) count(ctx context.Context, nodes sets.Set[string]) error {
	kept := map[string][]*claims.Claim{}
	if r.Claims {
		inForce, err := view.ClaimsInForce(ctx, r.Client, r.Clock.Now(), func(c *claims.Claim) bool { return nodes.Has(c.Node) })
		if err != nil {
			return err
		}
		for _, claim := range inForce {
			kept[claim.Node] = append(kept[claim.Node], claim)
		}
	}
	for name := range nodes {
		node := &v1.Node{}
		if err := r.Client.Get(ctx, client.ObjectKey{Name: name}, node); apierrors.IsNotFound(err) {
			r.tally.set(name, nil)
			continue
		} else if err != nil {
			return err
		}
		taken := claims.Holdings(kept[name], client.ObjectKey{})
		for _, holder := range r.Holders(name) {
			taken = append(taken, holder.Held...)
		}
		r.tally.set(name, new(allocator.NewNode(nodeconfig.New(node), taken)))
	}
	return nil
}

// writeStatus writes a pool's status if it has changed, and raises an event when the pool stops serving.
func (r *reporter) writeStatus(ctx context.Context, object *v1alpha1.HostPortPool) error {
	ready := metav1.Condition{Type: v1alpha1.ConditionReady, ObservedGeneration: object.Generation, LastTransitionTime: metav1.NewTime(r.Clock.Now())}
	rejection, rejected := r.tally.table.Rejected(object.Name)
	if rejected {
		ready.Status, ready.Reason, ready.Message = metav1.ConditionFalse, rejection.Reason, rejection.Message
	} else {
		ready.Status, ready.Reason, ready.Message = metav1.ConditionTrue, v1alpha1.ReasonServing, r.tally.table.Get(object.Name).Warning()
	}
	// The API server refuses a long message, and a selector with many mistakes would give one.
	ready.Message = fmt.Sprintf("%.1000s", ready.Message)
	u, status := r.tally.byPool[object.Name], *object.Status.DeepCopy()
	status.Nodes, status.Used, status.Free = int32(u.nodes), int64(u.usedInAny), int64(u.capacity-u.usedInAny)
	readyChanged := meta.SetStatusCondition(&status.Conditions, ready)
	if equality.Semantic.DeepEqual(status, object.Status) {
		return nil
	}
	patch, err := json.Marshal(map[string]v1alpha1.PoolStatus{"status": status})
	if err != nil {
		return err
	}
	if err := r.Client.Status().Patch(ctx, object.DeepCopy(), client.RawPatch(types.MergePatchType, patch)); err != nil {
		return client.IgnoreNotFound(fmt.Errorf("writing the status of the pool %s: %w", object.Name, err))
	}
	if rejected && readyChanged {
		r.Events.Eventf(object, v1.EventTypeWarning, "HostPortPoolNotServing", "No pod gets ports from this pool: %s", ready.Message)
	}
	return nil
}
