package status

import (
	"context"
	"errors"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hostports.dev/scheduler/internal/kubectl/cluster"
	"hostports.dev/scheduler/internal/ports/podports"
)

// Options say how to read the cluster.
type Options struct {
	// Namespace is the user's own. The trial pod is sent there, and a user who may not read all namespaces reads that one.
	Namespace string
	// ReadOnly leaves out the trial pod.
	ReadOnly bool
}

// Facts is all that the checks look at.
type Facts struct {
	Options
	cluster.Installation
	Now time.Time

	// ConfigErr says why the scheduler's ConfigMap cannot be read. Catalog then comes from the controller's arguments.
	ConfigErr error
	Catalog   cluster.Seen[*cluster.Catalog]
	// SchedulerLeader has no Lease if the scheduler does without one.
	SchedulerLeader cluster.Seen[cluster.Leader]
	// Announced is the holder of the HostPortLeader.
	Announced cluster.Seen[string]
	Trial     Trial
	Guards    cluster.Seen[map[string]cluster.Guard]

	// PortQuotas is read only while capacity is off.
	PortQuotas cluster.Seen[[]string]

	Nodes cluster.Seen[[]*cluster.Node]
	// Pods is nil if the user may not list any.
	Pods    *cluster.Pods
	Clashes cluster.Clashes
	// Slices counts our EndpointSlices, of which Stale has the stale ones.
	Slices cluster.Seen[int]
	Stale  []cluster.Stale
	// Addons has those that misread our slices. If it is denied, it may still have those of kube-system.
	Addons cluster.Seen[[]cluster.Addon]
}

// Gather reads the cluster. It goes on without what the user may not read.
func Gather(ctx context.Context, r *cluster.Reader, o Options) (f *Facts, err error) {
	f = &Facts{Options: o}
	if f.Installation, err = r.Installation(ctx, o.Namespace); err != nil {
		return nil, err
	}
	for _, read := range []func(context.Context, *cluster.Reader) error{f.readScheduler, f.readAdmission, f.readPods, f.readAddons} {
		if err := read(ctx, r); err != nil {
			return nil, err
		}
	}
	f.Now = time.Now()
	return f, nil
}

// release returns the namespace of the chart's objects.
func (f *Facts) release() string { return f.Installation.Namespace }

func (f *Facts) nothingInstalled() bool {
	return cluster.Absent(f.Controller) && cluster.Absent(f.Scheduler) && cluster.Absent(f.Config) && cluster.Absent(f.Webhooks) &&
		!f.ControllerLeader.Value.Exists && !f.SchedulerLeader.Value.Exists
}

func (f *Facts) readScheduler(ctx context.Context, r *cluster.Reader) (err error) {
	var catalog *cluster.Catalog
	if stored := f.Config.Value; stored != nil {
		catalog, f.ConfigErr = cluster.ParseConfig([]byte(stored.Data[cluster.ConfigMapKey]))
	}
	if catalog == nil {
		if catalog, err = f.Args.Catalog(); err != nil {
			return err
		}
	}
	if catalog.Lease.Name != "" {
		if err := cluster.See(&f.SchedulerLeader)(r.Leader(ctx, catalog.Lease)); err != nil {
			return err
		}
	}
	if f.SchedulerLeader.Value.Holder != "" {
		if err := cluster.See(&f.Announced)(r.Announced(ctx, f.SchedulerLeader.Value)); err != nil {
			return err
		}
	}
	f.Catalog.Value, err = r.Catalog(ctx, catalog)
	if f.Catalog.Denied = errors.Is(err, cluster.ErrPoolsUnseen); f.Catalog.Denied {
		return nil
	}
	return err
}

func (f *Facts) readAdmission(ctx context.Context, r *cluster.Reader) error {
	if !f.ReadOnly && f.admitsPods() && !cluster.Absent(f.Webhooks) {
		_, err := r.TryCreate(ctx, trialPod(f.Options.Namespace))
		f.Trial = Trial{Sent: true, Err: err}
	}
	if !f.Args.Capacity && !f.Controller.Denied {
		if err := cluster.See(&f.PortQuotas)(r.PortQuotas(ctx)); err != nil {
			return err
		}
	}
	return cluster.See(&f.Guards)(r.Guards(ctx, f.Args.Capacity))
}

func (f *Facts) readPods(ctx context.Context, r *cluster.Reader) error {
	// The slices come before the pods, so that each one's pod is there unless it has gone.
	var all, own cluster.Seen[cluster.Slices]
	if err := errors.Join(
		cluster.See(&all)(r.Slices(ctx, v1.NamespaceAll, "")), cluster.See(&own)(r.Slices(ctx, f.Options.Namespace, "")),
	); err != nil {
		return err
	}
	snapshot, err := r.Snapshot(ctx, f.Options.Namespace, "", "")
	if apierrors.IsForbidden(err) {
		return cluster.See(&f.Nodes)(r.Nodes(ctx))
	} else if err != nil {
		return err
	}
	if f.Pods, f.Nodes.Denied = snapshot.Pods, snapshot.NodesUnseen; !f.Nodes.Denied {
		f.Nodes.Value = snapshot.Nodes
	}
	if f.Clashes, err = f.Pods.Clashes(ctx); err != nil {
		return err
	}
	if f.Pods.Partial {
		all = own
	}
	f.Slices = cluster.Seen[int]{Value: len(all.Value), Denied: all.Denied}
	f.Stale, err = f.Pods.StaleAmong(ctx, all.Value, f.Clashes)
	return err
}

func (f *Facts) readAddons(ctx context.Context, r *cluster.Reader) error {
	err := r.Addons(ctx, func(addon cluster.Addon) {
		if misreaderOf(addon) != nil {
			f.Addons.Value = append(f.Addons.Value, addon)
		}
	})
	if f.Addons.Denied = apierrors.IsForbidden(err); f.Addons.Denied {
		return nil
	}
	return err
}

// trialPod has a request that the webhook refuses. Quotas and Pod Security come later, and so cannot hide its answer.
func trialPod(namespace string) *v1.Pod {
	return &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, GenerateName: "hostports-status-", Annotations: map[string]string{podports.RequestPrefix + "trial": "only-a-trial"}},
		Spec:       v1.PodSpec{Containers: []v1.Container{{Name: "trial", Image: "trial.invalid/trial"}}},
	}
}
