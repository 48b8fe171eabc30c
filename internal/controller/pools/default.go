package pools

import (
	"context"
	"fmt"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"hostports.dev/scheduler/internal/controller/loop"
	"hostports.dev/scheduler/internal/controller/view"
	"hostports.dev/scheduler/internal/ports/podports"
	portpools "hostports.dev/scheduler/internal/ports/pools"
	"hostports.dev/scheduler/internal/ports/portset"
	"hostports.dev/scheduler/pkg/apis/config"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
)

const (
	// configMapName is the chart's ConfigMap, which lasts just as long as the installation.
	configMapName = "hostport-controller"
	// decidedKey is the annotation there that says what became of the default pool. Once it is set, none is created.
	decidedKey = "hostports.dev/default-pool"
	// copyKey is where in the data the chart repeats that annotation, for an upgrade that replaces the ConfigMap.
	copyKey = "default-pool"
)

// founder creates the default pool, once for an installation. A pool decides who may have
// which ports, so one that the administrator has deleted or lost must not come back open to all.
type founder struct {
	loop.Env
	ports portset.Set
}

func addDefault(env loop.Env, text string) error {
	ports, err := portset.Parse(text)
	if err != nil {
		return fmt.Errorf("the chart's value defaultPool: %w", err)
	}
	return loop.Add(env, loop.Loop[all]{Name: "default_pool", Reconcile: founder{env, ports}.reconcile, Sources: []source.TypedSource[all]{loop.Once(all{})}})
}

// reconcile reads from the API server, because a cache may not show an earlier leader's decision.
func (f founder) reconcile(ctx context.Context, _ all) (reconcile.Result, error) {
	installation := &v1.ConfigMap{}
	if err := f.Live.Get(ctx, client.ObjectKey{Namespace: f.Namespace, Name: configMapName}, installation); err != nil {
		return reconcile.Result{}, fmt.Errorf("reading whether the default pool has been created: %w", err)
	}
	if metav1.HasAnnotation(installation.ObjectMeta, decidedKey) {
		return reconcile.Result{}, nil
	}
	outcome := installation.Data[copyKey]
	if outcome == "" {
		var err error
		if outcome, err = f.create(ctx); err != nil {
			err = fmt.Errorf("creating the default pool from the chart's value defaultPool: %w", err)
			f.Events.Event(installation, v1.EventTypeWarning, "HostPortPoolNotCreated", err.Error())
			return reconcile.Result{}, err
		}
		klog.FromContext(ctx).Info("Decided on the default pool", "outcome", outcome)
	}
	decided := installation.DeepCopy()
	metav1.SetMetaDataAnnotation(&decided.ObjectMeta, decidedKey, outcome)
	return reconcile.Result{}, f.Client.Patch(ctx, decided, client.MergeFrom(installation))
}

// create makes the pool, unless another has its name or serves any of its ports. That none is wanted
// is a decision too, or an upgrade that forgets the values would open the ports to every namespace.
func (f founder) create(ctx context.Context) (outcome string, err error) {
	if f.ports.IsEmpty() || f.Args.PoolSource != config.PoolSourceAPI {
		return "not wanted", nil
	}
	table, err := view.Pools(ctx, f.Live, f.Args)
	if err != nil {
		return "", err
	}
	const name = podports.DefaultPool
	if _, rejected := table.Rejected(name); rejected || table.Get(name) != nil {
		return "existed", nil
	}
	if other := table.Containing(f.ports); other != nil {
		return "not created, because it would overlap the pool " + other.Name, nil
	}
	pool := &v1alpha1.HostPortPool{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.PoolSpec{Ports: f.ports.String()}}
	if _, err := portpools.Parse(name, &pool.Spec, portset.MustParse(*f.Args.NodePortRange)); err != nil {
		return "", err
	}
	return "created", f.Client.Create(ctx, pool)
}
