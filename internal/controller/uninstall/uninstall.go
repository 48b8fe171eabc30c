// Package uninstall removes what the chart's programs have written, once the chart's own objects are gone. It leaves the pools.
package uninstall

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"hostports.dev/scheduler/internal/controller/view"
	"hostports.dev/scheduler/internal/controller/webhook"
	"hostports.dev/scheduler/internal/kube/forwarding"
	"hostports.dev/scheduler/internal/ports/nodeconfig"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/ports/resources"
	"hostports.dev/scheduler/internal/ports/services"
)

const (
	// wipeLabel is on a node while the DaemonSet wiperName removes its forwarding rules. That DaemonSet runs nowhere else.
	wipeLabel = "hostports.dev/cleanup"
	wiperName = "hostport-agent-cleanup"
)

// testName is the name of the hooks of "helm test", which Helm does not remove with the release.
const testName = "hostport-status"

// Options are the flags of the command cleanup.
type Options struct {
	Namespace string
	// SchedulerLease is empty if the scheduler is not the chart's.
	SchedulerLease string
	Patience       time.Duration
}

type cleaner struct {
	client.Client
	Options
}

// Run takes every step, even if an earlier one fails. It can be run again.
func Run(ctx context.Context, config *rest.Config, o Options) error {
	api, err := client.New(config, client.Options{})
	if err != nil {
		return err
	}
	// Whoever pipes "helm template" into kubectl runs Helm's hooks while installing.
	var controller appsv1.Deployment
	if err := api.Get(ctx, client.ObjectKey{Namespace: o.Namespace, Name: webhook.ServiceName}, &controller); client.IgnoreNotFound(err) != nil {
		return err
	} else if err == nil && controller.DeletionTimestamp == nil {
		klog.FromContext(ctx).Info("Removing nothing, because the controller is still installed")
		return nil
	}
	c := cleaner{api, o}
	return errors.Join(c.deleteSlices(ctx), c.deleteOwnObjects(ctx), c.returnPods(ctx), c.cleanNodes(ctx))
}

// returnPods deletes the waiting pods that admission took from the default scheduler, so that their owners make new ones for it.
func (c cleaner) returnPods(ctx context.Context) error {
	waiting, err := view.Pods(ctx, c, client.MatchingFields{"spec.nodeName": ""})
	for _, pod := range waiting {
		if pod.Annotations[podports.HandedOverKey] != "" && metav1.GetControllerOf(pod) != nil {
			err = errors.Join(err, client.IgnoreNotFound(c.returnPod(ctx, pod)))
		}
	}
	return err
}

// returnPod first hides the pod from its Job, which would count the deletion as a failure.
func (c cleaner) returnPod(ctx context.Context, pod *v1.Pod) error {
	if before := pod.DeepCopy(); controllerutil.RemoveFinalizer(pod, batchv1.JobTrackingFinalizer) {
		if err := c.Patch(ctx, pod, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})); err != nil {
			return err
		}
	}
	return c.Delete(ctx, pod, client.Preconditions{ResourceVersion: &pod.ResourceVersion})
}

func (c cleaner) deleteSlices(ctx context.Context) error {
	var list discoveryv1.EndpointSliceList
	ours := client.MatchingLabels{discoveryv1.LabelManagedBy: services.Manager}
	errs := []error{c.List(ctx, &list, ours)}
	for i, slice := range list.Items {
		if i == 0 || slice.Namespace != list.Items[i-1].Namespace {
			errs = append(errs, c.DeleteAllOf(ctx, &discoveryv1.EndpointSlice{}, client.InNamespace(slice.Namespace), ours))
		}
	}
	return errors.Join(errs...)
}

func (c cleaner) deleteOwnObjects(ctx context.Context) error {
	objects := []client.Object{
		&v1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: webhook.SecretName}},
		&coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: webhook.ServiceName}},
		&v1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: testName}},
		&v1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: testName}},
	}
	if c.SchedulerLease != "" {
		objects = append(objects, &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: c.SchedulerLease}})
	}
	var errs []error
	for _, object := range objects {
		errs = append(errs, client.IgnoreNotFound(c.Delete(ctx, object)))
	}
	return errors.Join(errs...)
}

func (c cleaner) cleanNodes(ctx context.Context) error {
	var nodes v1.NodeList
	errs := []error{c.List(ctx, &nodes)}
	var wiping []string
	for i := range nodes.Items {
		node := &nodes.Items[i]
		wipe := forwarding.StateOf(node) != "" || node.Labels[forwarding.RulesLabel] != "" || node.Labels[wipeLabel] != ""
		if wipe && isReachable(node) {
			wiping = append(wiping, node.Name)
		} else if wipe {
			klog.FromContext(ctx).Info("Not waiting for a node that is down. It keeps its forwarding rules until it boots, or until this runs again", "node", klog.KObj(node), "label", wipeLabel)
		}
		errs = append(errs, client.IgnoreNotFound(c.cleanNode(ctx, node, wipe)))
	}
	wiped, err := c.awaitWipers(ctx, wiping)
	for _, name := range wiped {
		errs = append(errs, client.IgnoreNotFound(c.Status().Patch(ctx, &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}, removeWipeLabel)))
	}
	return errors.Join(append(errs, err)...)
}

var removeWipeLabel = client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"labels":{"`+wipeLabel+`":null}}}`))

func isReachable(node *v1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c v1.NodeCondition) bool { return c.Type == v1.NodeReady && c.Status != v1.ConditionUnknown })
}

// cleanNode leaves the annotations that an administrator writes. The status endpoint takes changes to metadata too.
func (c cleaner) cleanNode(ctx context.Context, before *v1.Node, wipe bool) error {
	node := before.DeepCopy()
	for _, list := range [...]v1.ResourceList{node.Status.Capacity, node.Status.Allocatable} {
		for name := range resources.In(list) {
			delete(list, name)
		}
	}
	forwarding.Forget(node)
	delete(node.Annotations, nodeconfig.ListeningKey)
	if delete(node.Labels, wipeLabel); wipe {
		metav1.SetMetaDataLabel(&node.ObjectMeta, wipeLabel, "true")
	}
	if equality.Semantic.DeepEqual(before, node) {
		return nil
	}
	return c.Status().Patch(ctx, node, client.MergeFrom(before))
}

// awaitWipers returns the nodes whose rules are gone. The others keep their label, so that another run finds them.
func (c cleaner) awaitWipers(ctx context.Context, nodes []string) (wiped []string, err error) {
	waiting := sets.New(nodes...)
	err = wait.PollUntilContextTimeout(ctx, time.Second, c.Patience, true, func(ctx context.Context) (bool, error) {
		pods, err := view.Pods(ctx, c, client.InNamespace(c.Namespace), client.MatchingLabels{"app.kubernetes.io/name": wiperName})
		for _, pod := range pods {
			if waiting.Has(pod.Spec.NodeName) && podports.IsReady(pod) {
				waiting.Delete(pod.Spec.NodeName)
				wiped = append(wiped, pod.Spec.NodeName)
			}
		}
		return waiting.Len() == 0, err
	})
	if err != nil {
		err = fmt.Errorf("these nodes may still have forwarding rules, so run \"agent cleanup --kernel-only\" on them, or reboot them: %v: %w", sets.List(waiting), err)
	}
	return wiped, err
}
