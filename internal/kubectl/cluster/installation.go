package cluster

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"hostports.dev/scheduler/internal/kube/forwarding"
	"hostports.dev/scheduler/internal/ports/podports"
)

// This file reads the chart's objects. They have fixed names, whatever the release is called.

// WebhookConfiguration is the name of the chart's MutatingWebhookConfiguration.
const WebhookConfiguration = "zz-" + ControllerName

// Seen is the outcome of a read that the user may have no right to. Value is zero if the object does not exist.
type Seen[T any] struct {
	Value  T
	Denied bool
}

// See returns a function that stores the results of a read in seen. That returns the errors other than Forbidden and NotFound.
func See[T any](seen *Seen[T]) func(T, error) error {
	return func(value T, err error) error {
		if *seen = (Seen[T]{Denied: apierrors.IsForbidden(err)}); err == nil {
			seen.Value = value
		} else if !seen.Denied && !apierrors.IsNotFound(err) {
			return err
		}
		return nil
	}
}

// Absent reports whether an object is known not to exist.
func Absent[T any](seen Seen[*T]) bool { return seen.Value == nil && !seen.Denied }

// Installation is what the chart has created.
type Installation struct {
	// Namespace is the release's. If nothing shows it, it is kube-system.
	Namespace             string
	Args                  ControllerArgs
	Controller, Scheduler Seen[*appsv1.Deployment]
	Agent                 Seen[*appsv1.DaemonSet]
	Config                Seen[*v1.ConfigMap]
	ControllerLeader      Seen[Leader]
	Webhooks              Seen[*admissionv1.MutatingWebhookConfiguration]
	// WebhookEndpoints counts the ready endpoints of the controller's Service.
	WebhookEndpoints Seen[int]
	// Programs are the chart's pods, by the name of their Deployment or DaemonSet.
	Programs Seen[map[string][]Program]
}

// Program is a summary of one of the chart's pods.
type Program struct {
	Name, Node string
	Created    time.Time
	Ready      bool
	// Failure is set if the pod cannot be scheduled or its container cannot run, as with "CrashLoopBackOff".
	Failure string
}

// Installation finds the release. own is the user's namespace, where it looks if the user may not search all.
func (r *Reader) Installation(ctx context.Context, own string) (in Installation, err error) {
	get := metav1.GetOptions{}
	if err := errors.Join(
		See(&in.Controller)(r.controller(ctx)),
		See(&in.Webhooks)(r.policies.MutatingWebhookConfigurations().Get(ctx, WebhookConfiguration, get)),
	); err != nil {
		return in, err
	}
	if in.Controller.Denied {
		if found, err := r.apps.Deployments(own).Get(ctx, ControllerName, get); err == nil {
			in.Controller = Seen[*appsv1.Deployment]{Value: found}
		}
	}
	if in.Args, err = ArgsOf(in.Controller.Value); err != nil {
		return in, err
	}
	namespace, err := r.releaseNamespace(ctx, in)
	if err != nil {
		return in, err
	}
	in.Namespace = cmp.Or(namespace, metav1.NamespaceSystem)
	err = errors.Join(
		See(&in.Scheduler)(r.apps.Deployments(in.Namespace).Get(ctx, SchedulerName, get)),
		See(&in.Agent)(r.apps.DaemonSets(in.Namespace).Get(ctx, forwarding.AgentName, get)),
		See(&in.Config)(r.core.ConfigMaps(in.Namespace).Get(ctx, ConfigMapName, get)),
		See(&in.ControllerLeader)(r.Leader(ctx, types.NamespacedName{Namespace: in.Namespace, Name: ControllerName})),
		See(&in.WebhookEndpoints)(r.readyEndpoints(ctx, in.Namespace, ControllerName)),
		See(&in.Programs)(r.programs(ctx, in.Namespace)),
	)
	if namespace == "" && in.Controller.Denied && !in.ControllerLeader.Value.Exists { // the release may be where the user cannot look
		in.Scheduler.Denied, in.Agent.Denied, in.Config.Denied, in.ControllerLeader.Denied, in.WebhookEndpoints.Denied = true, true, true, true, true
	}
	return in, err
}

// releaseNamespace returns "" if nothing shows it.
func (r *Reader) releaseNamespace(ctx context.Context, in Installation) (namespace string, err error) {
	if in.Controller.Value != nil {
		return in.Controller.Value.Namespace, nil
	}
	if hooks := in.Webhooks.Value; hooks != nil && len(hooks.Webhooks) > 0 && hooks.Webhooks[0].ClientConfig.Service != nil {
		return hooks.Webhooks[0].ClientConfig.Service.Namespace, nil
	}
	// A controller that runs outside the cluster has only its Lease.
	named := metav1.ListOptions{FieldSelector: metav1.ObjectNameField + "=" + ControllerName}
	_, err = each(ctx, r, "leases", r.leases.Leases(metav1.NamespaceAll).List, named, func(lease *coordinationv1.Lease) { namespace = lease.Namespace })
	if apierrors.IsForbidden(err) {
		return "", nil
	}
	return namespace, err
}

func (r *Reader) readyEndpoints(ctx context.Context, namespace, service string) (int, error) {
	ready := map[discoveryv1.AddressType]int{}
	options := metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + service}
	_, err := each(ctx, r, "EndpointSlices", r.slices.EndpointSlices(namespace).List, options, func(slice *discoveryv1.EndpointSlice) {
		for _, endpoint := range slice.Endpoints {
			if ptr.Deref(endpoint.Conditions.Ready, true) {
				ready[slice.AddressType]++
			}
		}
	})
	return max(ready[discoveryv1.AddressTypeIPv4], ready[discoveryv1.AddressTypeIPv6]), err
}

func (r *Reader) programs(ctx context.Context, namespace string) (map[string][]Program, error) {
	const nameLabel = "app.kubernetes.io/name"
	found := map[string][]Program{}
	options := metav1.ListOptions{LabelSelector: nameLabel + " in (" + SchedulerName + "," + ControllerName + "," + forwarding.AgentName + ")"}
	_, err := each(ctx, r, "pods", r.core.Pods(namespace).List, options, func(pod *v1.Pod) {
		if name := pod.Labels[nameLabel]; pod.DeletionTimestamp == nil && !podports.Finished(pod) {
			found[name] = append(found[name], Program{Name: pod.Name, Node: pod.Spec.NodeName, Created: pod.CreationTimestamp.Time, Ready: podports.IsReady(pod), Failure: failureOf(pod)})
		}
	})
	return found, err
}

func failureOf(pod *v1.Pod) string {
	for _, container := range pod.Status.ContainerStatuses {
		if waiting := container.State.Waiting; waiting != nil && !slices.Contains([]string{"ContainerCreating", "PodInitializing"}, waiting.Reason) {
			return waiting.Reason
		} else if ended := container.State.Terminated; ended != nil {
			return ended.Reason
		}
	}
	return conditionOf(pod, v1.PodScheduled).Reason
}

// Guard says how much of an admission policy exists.
type Guard struct {
	Policy bool
	// Bound says that a binding enforces it, and does more than warn or audit.
	Bound bool
}

// Guards returns the validating admission policies by name, and on request the mutating ones too.
func (r *Reader) Guards(ctx context.Context, mutating bool) (map[string]Guard, error) {
	found, all := map[string]Guard{}, metav1.ListOptions{}
	exists := func(name string) { found[name] = Guard{Policy: true, Bound: found[name].Bound} }
	bind := func(name string, enforced bool) {
		found[name] = Guard{Policy: found[name].Policy, Bound: found[name].Bound || enforced}
	}
	var errs [4]error
	_, errs[0] = each(ctx, r, "policies", r.policies.ValidatingAdmissionPolicies().List, all, func(p *admissionv1.ValidatingAdmissionPolicy) { exists(p.Name) })
	_, errs[1] = each(ctx, r, "bindings", r.policies.ValidatingAdmissionPolicyBindings().List, all, func(b *admissionv1.ValidatingAdmissionPolicyBinding) {
		bind(b.Spec.PolicyName, slices.Contains(b.Spec.ValidationActions, admissionv1.Deny))
	})
	if mutating {
		_, errs[2] = each(ctx, r, "policies", r.policies.MutatingAdmissionPolicies().List, all, func(p *admissionv1.MutatingAdmissionPolicy) { exists(p.Name) })
		_, errs[3] = each(ctx, r, "bindings", r.policies.MutatingAdmissionPolicyBindings().List, all, func(b *admissionv1.MutatingAdmissionPolicyBinding) { bind(b.Spec.PolicyName, true) })
	}
	return found, cmp.Or(errs[:]...)
}

// Addon is a summary of a Deployment or a DaemonSet.
type Addon struct {
	Namespace, Name string
	Images          []string
}

// Addons shows visit every DaemonSet, and every Deployment that is not scaled to zero. If the user
// may not list those of all namespaces, it shows those of kube-system, and returns the refusal.
func (r *Reader) Addons(ctx context.Context, visit func(Addon)) error {
	show := func(object metav1.Object, pod v1.PodSpec) {
		addon := Addon{Namespace: object.GetNamespace(), Name: object.GetName()}
		for _, container := range pod.Containers {
			addon.Images = append(addon.Images, container.Image)
		}
		visit(addon)
	}
	list := func(namespace string) error {
		_, setsErr := each(ctx, r, "DaemonSets", r.apps.DaemonSets(namespace).List, metav1.ListOptions{}, func(d *appsv1.DaemonSet) { show(d, d.Spec.Template.Spec) })
		_, err := each(ctx, r, "Deployments", r.apps.Deployments(namespace).List, metav1.ListOptions{}, func(d *appsv1.Deployment) {
			if ptr.Deref(d.Spec.Replicas, 1) > 0 {
				show(d, d.Spec.Template.Spec)
			}
		})
		return cmp.Or(setsErr, err)
	}
	err := list(metav1.NamespaceAll)
	if apierrors.IsForbidden(err) {
		_ = list(metav1.NamespaceSystem) // the answer is incomplete either way
	}
	return err
}
