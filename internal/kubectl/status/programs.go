package status

import (
	"cmp"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/utils/ptr"

	"hostports.dev/scheduler/internal/kubectl/cluster"
)

// This file checks the scheduler and the controller. Each works if it holds its Lease, wherever it runs.

// restore is the fix for one of the chart's objects that is missing or has been edited.
const restore = "Run helm upgrade with your values (in Helm 4, with --force-conflicts), or apply the manifest again."

func (f *Facts) checkScheduler(c *Check) {
	if f.ConfigErr != nil {
		c.problem("BadConfiguration", fmt.Sprintf("The ConfigMap %s/%s is not a valid configuration, so the scheduler cannot start.", f.release(), cluster.ConfigMapName),
			"Correct the chart's values, and run helm upgrade.", f.ConfigErr.Error())
	}
	leader, isYours := f.SchedulerLeader.Value, cluster.Absent(f.Scheduler) && cluster.Absent(f.Config)
	switch {
	case c.lacks(f.SchedulerLeader.Denied, "get the scheduler's Lease in kube-system"):
	case leader.Holder != "":
		c.say("%s leads", processOf(leader))
	case c.lacks(f.Config.Denied && f.Controller.Denied && !leader.Exists, "get the ConfigMap "+cluster.ConfigMapName+", which names the scheduler's Lease"):
	case leader.Lease.Name == "":
		c.say("has no Lease")
		c.warn("NoLease", "The scheduler runs without leader election, so nothing shows whether it is up.", "Set leaderElection.leaderElect in its configuration.")
	case isYours && !leader.Exists:
		c.say("no leader")
		c.problem("NoLeader", fmt.Sprintf("The chart runs no scheduler, and none of yours has taken the Lease %s.", leader.Lease),
			"Start your scheduler with leader election, and set the chart's scheduler.lease to the name of its Lease.")
	default:
		c.say("no leader")
		fix := f.fixFor(cluster.SchedulerName, f.Scheduler)
		if isYours {
			fix = "Start the scheduler that you run yourself, or read its log."
		}
		c.problem("NoLeader", fmt.Sprintf("No scheduler holds the Lease %s, so pods with requests stay Pending.", leader.Lease), fix, f.unready(cluster.SchedulerName)...)
	}
	if isYours {
		c.say("not run by the chart")
	}
	f.checkReplicas(c, f.Scheduler.Value, leader)
}

func (f *Facts) checkController(c *Check) {
	leader := f.ControllerLeader.Value
	switch {
	case c.lacks(f.ControllerLeader.Denied, "get the Lease "+cluster.ControllerName):
	case leader.Holder != "":
		c.say("%s leads", processOf(leader))
	default:
		c.say("no leader")
		c.problem("NoLeader", fmt.Sprintf("No controller holds the Lease %s, so Services do not follow their pods.", leader.Lease),
			f.fixFor(cluster.ControllerName, f.Controller), f.unready(cluster.ControllerName)...)
	}
	c.lacks(f.Controller.Denied, "get the Deployment "+cluster.ControllerName+", so the chart's default values are assumed")
	f.checkReplicas(c, f.Controller.Value, leader)
	if f.Controller.Value != nil && f.Args.Claims && f.Pods != nil && f.Pods.ClaimsOff {
		c.problem("NoClaimsCRD", "Claims are on and the HostPortClaim CRD is missing, so pods with the option keep stay Pending.", restore)
	}
}

// processOf returns the name of the leader's pod or machine. Leader election adds a random suffix to that.
func processOf(leader cluster.Leader) string {
	name, _, _ := strings.Cut(leader.Holder, "_")
	return name
}

// checkReplicas warns of a leader without its standby. A Deployment that no controller has looked at says nothing.
func (f *Facts) checkReplicas(c *Check, d *appsv1.Deployment, leader cluster.Leader) {
	if d == nil || d.Status.ObservedGeneration == 0 {
		return
	}
	wanted := ptr.Deref(d.Spec.Replicas, 1)
	c.say("%d of %d replicas ready", d.Status.ReadyReplicas, wanted)
	if unready := f.unready(d.Name); leader.Holder != "" && (d.Status.ReadyReplicas < wanted || len(unready) > 0) {
		c.warn("ReplicasNotReady", "Not all replicas are ready, so there may be none to take over from the leader.",
			f.fixFor(d.Name, cluster.Seen[*appsv1.Deployment]{Value: d}), unready...)
	}
}

// unready says what is wrong with each of a program's pods that has failed, or has had time to start.
func (f *Facts) unready(name string) (details []string) {
	for _, pod := range f.Programs.Value[name] {
		if f.isStuck(pod) {
			details = append(details, f.describe(pod))
		}
	}
	return details
}

func (f *Facts) isStuck(pod cluster.Program) bool {
	return !pod.Ready && (pod.Failure != "" || f.Now.Sub(pod.Created) > grace)
}

func (f *Facts) describe(pod cluster.Program) string {
	return fmt.Sprintf("pod %s/%s on node %s: %s", f.release(), pod.Name, cmp.Or(pod.Node, "<none>"), cmp.Or(pod.Failure, "not ready"))
}

// fixFor says what to do about a Deployment whose pods do not work.
func (f *Facts) fixFor(name string, d cluster.Seen[*appsv1.Deployment]) string {
	switch {
	case cluster.Absent(d):
		return "The Deployment " + name + " is missing. " + restore
	case d.Value != nil && ptr.Deref(d.Value.Spec.Replicas, 1) == 0:
		return fmt.Sprintf("It is scaled to zero: kubectl -n %s scale deployment/%s --replicas=2", f.release(), name)
	}
	return f.fixForPods("deployment", name)
}

func (f *Facts) fixForPods(kind, name string) string {
	pods := f.Programs.Value[name]
	for _, pod := range pods {
		if strings.Contains(pod.Failure, "Image") {
			return "Push the images, and set the chart's registry and imagePullSecrets so that the nodes can pull them."
		} else if pod.Node == "" && pod.Failure != "" {
			return fmt.Sprintf("Make room for its pods: kubectl -n %s describe pod %s", f.release(), pod.Name)
		}
	}
	if len(pods) == 0 && !f.Programs.Denied {
		return fmt.Sprintf("See why it has no pods: kubectl -n %[1]s describe %[2]s/%[3]s; kubectl -n %[1]s events", f.release(), kind, name)
	}
	return fmt.Sprintf("Read its log: kubectl -n %s logs -l app.kubernetes.io/name=%s --prefix", f.release(), name)
}
