package cluster

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/pflag"
	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hostports.dev/scheduler/internal/admission"
)

// ControllerName is the chart's Deployment that serves admission, in any namespace.
const ControllerName = "hostport-controller"

// Settings reads the controller's arguments. If the user cannot see them, it returns the chart's defaults and false.
func (r *Reader) Settings(ctx context.Context) (settings admission.Settings, seen bool, err error) {
	flags := pflag.NewFlagSet(ControllerName, pflag.ContinueOnError)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	flags.SetOutput(io.Discard)
	settings.AddFlags(flags)
	controller, err := r.controller(ctx)
	if apierrors.IsForbidden(err) || err == nil && controller == nil {
		return settings, false, nil
	} else if err != nil {
		return settings, false, err
	}
	if err := flags.Parse(controller.Spec.Template.Spec.Containers[0].Args); err != nil {
		return settings, false, fmt.Errorf("the arguments of Deployment %s/%s: %w: use the plugin of the installed release", controller.Namespace, controller.Name, err)
	}
	return settings, true, nil
}

// controller returns nil unless the cluster has exactly one.
func (r *Reader) controller(ctx context.Context) (*appsv1.Deployment, error) {
	found, err := r.apps.Deployments(metav1.NamespaceSystem).Get(ctx, ControllerName, metav1.GetOptions{})
	if !apierrors.IsNotFound(err) {
		return found, err
	}
	all, err := r.apps.Deployments(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: metav1.ObjectNameField + "=" + ControllerName})
	if err != nil || len(all.Items) != 1 {
		return nil, err
	}
	return &all.Items[0], nil
}
