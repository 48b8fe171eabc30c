package endpoints

import (
	"context"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/pager"

	"hostports.dev/scheduler/internal/controller/view"
	"hostports.dev/scheduler/internal/ports/services"
)

// This file tells the author of a Service why one of its ports leads nowhere.

const (
	// reviewDelay gathers changes, and gives the pods that were applied with a Service time to appear.
	reviewDelay = 3 * time.Second
	// reminder is shorter than the hour for which the API server keeps an event.
	reminder = 45 * time.Minute
)

// report is the events that a Service was last given.
type report struct {
	uid      types.UID
	problems []string
	at       time.Time
}

func (c *Controller) review(ctx context.Context, name types.NamespacedName) (err error) {
	var problems []string
	s := c.services.Get(name.Namespace, name.Name)
	if s != nil {
		if problems, err = c.problemsOf(ctx, s); err != nil {
			return err
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	last := c.reported[name]
	if delete(c.reported, name); len(problems) == 0 {
		return nil
	}
	if last.uid != s.UID || !slices.Equal(last.problems, problems) || time.Since(last.at) >= reminder {
		last = report{s.UID, problems, time.Now()}
		for _, problem := range problems {
			c.Events.Event(s.reference(), v1.EventTypeWarning, "HostPortNotPublished", problem)
		}
	}
	c.reported[name] = last
	c.reviews.AddAfter(name, reminder-time.Since(last.at))
	return nil
}

func (c *Controller) problemsOf(ctx context.Context, s *Service) (problems []string, err error) {
	if s.Err != nil {
		problems = append(problems, fmt.Sprintf("The annotation %s has no effect: %v", services.SelectorKey, s.Err))
	}
	pods := c.selected(s)
	switch {
	case !s.External && !slices.ContainsFunc(pods, func(pod *view.Pod) bool { return pod.HasRequests }):
		return problems, nil // the Service has nothing to do with assigned ports
	case len(pods) == 0:
		return append(problems, fmt.Sprintf("The annotation %s selects no pod in this namespace that has a host port", services.SelectorKey)), nil
	case len(s.Ports) == 0 && s.External:
		return append(problems, "The Service has no ports: add one whose targetPort is the name of a request"), nil
	}
	for _, port := range s.Ports {
		problem := problemWith(s, port, pods)
		if problem != "" && !s.External && s.Target(port) != "" {
			if declared, err := c.isDeclared(ctx, s, port, pods); err != nil {
				return nil, err
			} else if declared {
				continue
			}
		}
		if problem != "" {
			problems = append(problems, fmt.Sprintf("Port %d/%s: %s", port.Port, port.Protocol, problem))
		}
	}
	if s.External && slices.ContainsFunc(pods, func(pod *view.Pod) bool {
		node := c.placeOf(c.Nodes.Get("", pod.Node))
		return node.known && !slices.ContainsFunc(s.Families, func(family v1.IPFamily) bool { return addressFor(s, pod, node, family) != "" })
	}) {
		problems = append(problems, "A selected pod's node has no IP address in the Service's families among those of addressPreference: annotate the node with hostports.dev/address")
	}
	return problems, nil
}

func problemWith(s *Service, port v1.ServicePort, pods []*view.Pod) string {
	target, number := s.Target(port), port.TargetPort.IntVal
	if target == "" && s.External {
		return "its targetPort is a number: write the name of a request"
	}
	// Several pods can be at fault in different ways. The least message is chosen, so that it does not change with their order.
	var found []string
	for _, pod := range pods {
		if _, ok := services.Find(pod.Ports, target, port.Protocol); ok {
			return ""
		}
		for _, p := range pod.Ports {
			switch {
			case target != "" && p.Name == target:
				found = append(found, fmt.Sprintf("the pods' port %s is %s: change the protocol here, or add it to the request", target, p.Protocols))
			case target == "" && p.Replaced == number:
				found = append(found, fmt.Sprintf("its targetPort is %d, which the request %s replaces, so nothing listens there: write targetPort: %[2]s", number, p.Request))
			case target == "" && p.Name == port.Name && p.Name == p.Request && (p.Container == 0 || p.Container == p.Host) && p.Host != number:
				found = append(found, fmt.Sprintf("its targetPort is %d, and the pods listen on assigned numbers: write targetPort: %s", number, p.Request))
			}
		}
	}
	switch {
	case len(found) > 0:
		return slices.Min(found)
	case target != "":
		return fmt.Sprintf("no selected pod has a request or a port named %s: write the NAME of a request.hostports.dev/NAME annotation as its targetPort", target)
	}
	return ""
}

// isDeclared reports whether Kubernetes' own controller finds the port in any selected pod. Most
// pods are not in the cache, so it asks the API server if none of those that are declares it.
func (c *Controller) isDeclared(ctx context.Context, s *Service, port v1.ServicePort, cached []*view.Pod) (declared bool, err error) {
	wanted := view.DeclaredPort{Name: s.Target(port), Protocol: port.Protocol}
	if slices.ContainsFunc(cached, func(pod *view.Pod) bool { return slices.Contains(pod.Declared, wanted) }) {
		return true, nil
	}
	err = pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return c.Core.Pods(s.Namespace).List(ctx, options)
	}).EachListItem(ctx, metav1.ListOptions{LabelSelector: s.Selector.String()}, func(pod runtime.Object) error {
		declared = declared || slices.Contains(view.DeclaredPorts(pod.(*v1.Pod)), wanted)
		return nil
	})
	return declared, err
}
