package status

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"hostports.dev/scheduler/internal/kubectl/cluster"
	"hostports.dev/scheduler/internal/ports/allocator"
)

// This file checks the users' pods, and their endpoints.

// aboutPorts reports whether the scheduler has failed on the pod, or some node has refused it for its host ports or their count.
func aboutPorts(obstacle *cluster.Obstacle) bool {
	return obstacle.Reason == v1.PodReasonSchedulerError || allocator.MentionsRefusal(obstacle.Message) || strings.Contains(obstacle.Message, ".hostports.dev/")
}

// starting is the reason of a gate that is closed only because its pod has no IP address yet.
const starting = "NoAddress"

// seesAllPods notes it if the user does not.
func (f *Facts) seesAllPods(c *Check) bool {
	return !c.lacks(f.Pods == nil || f.Pods.Partial, "list pods in all namespaces")
}

// seesAnyPods also says in the summary if those are only one namespace's.
func (f *Facts) seesAnyPods(c *Check) bool {
	if !f.seesAllPods(c) && f.Pods != nil {
		c.say("in namespace %s only", f.Options.Namespace)
	}
	return f.Pods != nil
}

func (f *Facts) sortedPods() []*cluster.Pod {
	return slices.SortedFunc(maps.Values(f.Pods.Items), cluster.ComparePods)
}

func (f *Facts) checkPods(c *Check) {
	if !f.seesAnyPods(c) {
		return
	}
	nodes := map[string]*cluster.Node{}
	for _, node := range f.Nodes.Value {
		nodes[node.Name] = node
	}
	var bound, away int
	var waiting []*cluster.Pod
	var unassigned, distrusted, closed, moved []string
	for _, pod := range f.sortedPods() {
		switch {
		case pod.Phase == cluster.Away:
			away++
		case pod.Phase == cluster.Waiting && pod.Obstacle != nil:
			waiting = append(waiting, pod)
		case pod.Phase == cluster.Waiting || pod.Phase == cluster.Terminating:
		case pod.Phase == cluster.Unassigned:
			unassigned = append(unassigned, "pod "+pod.String())
		case pod.Distrusted:
			distrusted = append(distrusted, "pod "+pod.String())
		default:
			bound++
			if pod.Obstacle != nil && pod.Obstacle.Reason != starting {
				closed = append(closed, fmt.Sprintf("pod %s: %s: %s", pod, pod.Obstacle.Reason, pod.Obstacle.Message))
			}
			if node := nodes[pod.Node]; node != nil && len(node.Config.Gone(pod.Told)) > 0 {
				moved = append(moved, fmt.Sprintf("pod %s: %s", pod, strings.Join(node.Config.Gone(pod.Told), ", ")))
			}
		}
	}
	c.say("%d with host ports, %d waiting", bound, len(waiting))
	if away > 0 {
		c.say("%d away with a claim", away)
	}
	f.checkWaiting(c, waiting)
	c.each(unassigned, Problem, "Unassigned", "pod(s) were bound without the ports that they request.", "Create each again, with no nodeName and with this scheduler's schedulerName.")
	c.each(distrusted, Problem, "RecordUntrusted", "pod(s) have a damaged or edited record, so their ports are neither forwarded nor published.", "Delete each, and let it be created again.")
	c.each(closed, Problem, "NotForwarded", "pod(s) are not Ready, because their ports are not forwarded.", "Do as the pod's condition says, or delete the pod so that it gets other ports.")
	c.each(moved, Warning, "AddressChanged", "pod(s) were told an address that their node no longer has.", "Replace those that pass the address on to their clients.")
}

func (f *Facts) checkWaiting(c *Check, waiting []*cluster.Pod) {
	var forPorts, forMore, untried []string
	leaderless := f.SchedulerLeader.Value.Exists && f.SchedulerLeader.Value.Holder == ""
	for _, pod := range waiting {
		// What follows the refusals is about preemption and devices, and is the same for most pods.
		message, _, _ := strings.Cut(pod.Obstacle.Message, " preemption: ")
		message = strings.TrimSuffix(message, " no new claims to deallocate,")
		switch line := fmt.Sprintf("pod %s: %s", pod, message); {
		case aboutPorts(pod.Obstacle):
			forPorts = append(forPorts, line)
		case message != "":
			forMore = append(forMore, line)
		case leaderless || f.Now.Sub(pod.Obstacle.Created) > grace:
			untried = append(untried, "pod "+pod.String())
		}
	}
	c.each(forPorts, Problem, "WaitingForPorts", "pod(s) wait for host ports.", "Supply what the message names, such as a wider pool or more nodes. To see who is in the way: kubectl hostports explain -n NAMESPACE POD")
	c.each(untried, Problem, "NotTried", "pod(s) wait, and no scheduler has tried them.", "Start the scheduler, or give them the schedulerName "+f.Args.SchedulerName+".")
	c.each(forMore, Warning, "WaitingForOther", "pod(s) wait for something other than host ports.", "Supply what the message names.")
}

func (f *Facts) checkClashes(c *Check) {
	if !f.seesAnyPods(c) {
		return
	}
	var clashes []string
	for uid, ofPod := range f.Clashes {
		for _, clash := range ofPod {
			// Each clash is there once for each of its pods.
			if pod, other := f.Pods.Items[uid], clash.Other.Namespace+"/"+clash.Other.Name; pod.String() < other {
				clashes = append(clashes, fmt.Sprintf("%s on node %s: pods %s and %s", clash.Port, pod.Node, pod, other))
			}
		}
	}
	slices.Sort(clashes)
	clashes = slices.Compact(clashes)
	c.say("%d port(s) held twice", len(clashes))
	c.each(clashes, Problem, "Clash", "port(s) are held by two pods on one node, and either may get the traffic.",
		"Delete the pod with the request, so that its replacement gets another number, and keep static hostPorts out of pools.")
}

func (f *Facts) checkEndpoints(c *Check) {
	if !f.seesAnyPods(c) || c.lacks(f.Slices.Denied, "list EndpointSlices") {
		return
	}
	c.say("%d published, %d stale", f.Slices.Value, len(f.Stale))
	var details []string
	for _, s := range f.Stale {
		details = append(details, fmt.Sprintf("EndpointSlice %s: %s", s.Name, s))
	}
	c.each(details, Problem, "StaleEndpoint", "endpoint(s) send a Service's traffic where it should not go.",
		"Get the controller working, and it withdraws them. Until then: kubectl delete endpointslice -n NAMESPACE NAME")
}
