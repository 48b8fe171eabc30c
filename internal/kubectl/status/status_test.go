package status

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/cert"

	"hostports.dev/scheduler/internal/admission"
	"hostports.dev/scheduler/internal/kube/forwarding"
	"hostports.dev/scheduler/internal/kubectl/cluster"
	"hostports.dev/scheduler/internal/kubectl/output"
	"hostports.dev/scheduler/internal/ports/allocator"
	"hostports.dev/scheduler/internal/ports/claims"
	"hostports.dev/scheduler/internal/ports/nodeconfig"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/ports/portset"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
)

var authority, _, _ = cert.GenerateSelfSignedCertKey("controller", nil, nil) // without it, the healthy case fails

// healthy is a default installation in the namespace ports, on the nodes n1 and n2, with the pool default of ten ports.
func healthy(t *testing.T) *Facts {
	f := &Facts{Options: Options{Namespace: "mine"}, Now: time.Now(), Pods: &cluster.Pods{Items: map[types.UID]*cluster.Pod{}}}
	f.Installation.Namespace = "ports"
	var argsErr, catalogErr error
	f.Args, argsErr = cluster.ArgsOf(nil)
	f.Catalog.Value, catalogErr = f.Args.Catalog()
	if err := errors.Join(argsErr, catalogErr); err != nil {
		t.Fatal(err)
	}
	f.setPool("default", "7000-7009")
	deployment := func(name string) *appsv1.Deployment {
		return &appsv1.Deployment{
			ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: appsv1.DeploymentSpec{Replicas: new(int32(2))},
			Status: appsv1.DeploymentStatus{ObservedGeneration: 1, ReadyReplicas: 2},
		}
	}
	f.Scheduler.Value, f.Controller.Value, f.Config.Value = deployment(cluster.SchedulerName), deployment(cluster.ControllerName), &v1.ConfigMap{}
	f.SchedulerLeader.Value = cluster.Leader{Lease: f.Catalog.Value.Lease, Exists: true, Holder: "scheduler-a_1"}
	f.ControllerLeader.Value = cluster.Leader{Lease: types.NamespacedName{Namespace: "ports", Name: cluster.ControllerName}, Exists: true, Holder: "controller-a_1"}
	f.Announced.Value, f.WebhookEndpoints.Value = "scheduler-a_1", 2
	f.Webhooks.Value = &admissionv1.MutatingWebhookConfiguration{Webhooks: []admissionv1.MutatingWebhook{
		{ClientConfig: admissionv1.WebhookClientConfig{Service: &admissionv1.ServiceReference{}, CABundle: authority}},
	}}
	f.trial(&cluster.Refused{Message: `admission webhook "requests.hostport-controller.hostports.dev" denied the request`})
	f.Agent.Value = &appsv1.DaemonSet{Status: appsv1.DaemonSetStatus{ObservedGeneration: 1, DesiredNumberScheduled: 2, NumberReady: 2}}
	f.agentArgs("--forward=false")
	f.Guards.Value, f.Programs.Value = map[string]cluster.Guard{}, map[string][]cluster.Program{}
	for _, g := range f.guards() {
		if g.wanted {
			f.Guards.Value[g.name] = cluster.Guard{Policy: true, Bound: true}
		}
	}
	for _, name := range []string{"n1", "n2"} {
		f.Nodes.Value = append(f.Nodes.Value, &cluster.Node{Name: name})
		f.Programs.Value[forwarding.AgentName] = append(f.Programs.Value[forwarding.AgentName], cluster.Program{Name: "agent-" + name, Node: name, Ready: true})
	}
	f.configure(nil, nil)
	return f
}

func (f *Facts) setPool(name, ports string) {
	f.Catalog.Value.Apply([]v1alpha1.HostPortPool{{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.PoolSpec{Ports: ports}}})
}

func (f *Facts) trial(err error) { f.Trial = Trial{Sent: true, Err: err} }

func (f *Facts) agentArgs(args ...string) {
	f.Agent.Value.Spec.Template.Spec.Containers = []v1.Container{{Args: args}}
}

// breakAgent makes the agent of n1 unready.
func (f *Facts) breakAgent(failure string, age time.Duration) {
	f.Agent.Value.Status.NumberReady = 1
	f.Programs.Value[forwarding.AgentName][0] = cluster.Program{Name: "agent-n1", Node: "n1", Failure: failure, Created: f.Now.Add(-age)}
}

// configure gives every node these labels and annotations.
func (f *Facts) configure(labels, annotations map[string]string) {
	for _, node := range f.Nodes.Value {
		node.Config = nodeconfig.New(&v1.Node{
			ObjectMeta: metav1.ObjectMeta{Labels: labels, Annotations: annotations},
			Status:     v1.NodeStatus{Addresses: []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: "192.0.2.1"}}},
		})
	}
}

func (f *Facts) pod(name string, phase cluster.Phase) *cluster.Pod {
	pod := &cluster.Pod{Namespace: "games", Name: name, UID: types.UID(name), Phase: phase}
	if f.Pods.Items[pod.UID] = pod; phase != cluster.Waiting {
		pod.Node = "n1"
	}
	return pod
}

func (f *Facts) waiting(name, message string, age time.Duration) {
	f.pod(name, cluster.Waiting).Obstacle = &cluster.Obstacle{Message: message, Created: f.Now.Add(-age)}
}

func (f *Facts) addon(name string, images ...string) {
	f.Addons.Value = append(f.Addons.Value, cluster.Addon{Namespace: "kube-system", Name: name, Images: images})
}

// outside leaves what the sandbox has: programs that hold their Leases, and no workload.
func (f *Facts) outside() {
	f.Scheduler.Value, f.Controller.Value, f.Agent.Value, f.Programs.Value, f.WebhookEndpoints.Value = nil, nil, nil, nil, 0
	f.Webhooks.Value.Webhooks[0].ClientConfig = admissionv1.WebhookClientConfig{URL: new("https://127.0.0.1:1"), CABundle: authority}
}

func report(t *testing.T, checks []Check, format output.Format) string {
	var out strings.Builder
	if err := Print(&out, output.Options{Format: format}, checks); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestFindings(t *testing.T) {
	const full = `0/2 nodes are available: 2 node(s) didn't have enough free ports in pool "default". preemption: no victims`
	for _, c := range []struct {
		name  string
		cause func(*Facts)
		// want has SEVERITY/CHECK/REASON for each finding, and Unknown/CHECK for each check that could not see everything.
		want, says string
	}{
		{"healthy", func(*Facts) {}, "", "scheduler-a leads; 2 of 2 replicas ready"},
		{"read-only", func(f *Facts) { f.Trial = Trial{} }, "", "2 replica(s) behind its Service; not tried"},
		{"the sandbox", (*Facts).outside, "", "none installed"},
		{"the sandbox, read-only", func(f *Facts) { f.outside(); f.Trial = Trial{} }, "", "https://127.0.0.1:1"},
		{"the empty sandbox", func(f *Facts) { f.outside(); f.Webhooks.Value, f.Guards.Value = nil, nil }, "Warning/webhook/NoWebhook Warning/guards/GuardsMissing", ""},
		{"nothing installed", func(f *Facts) { f.Installation, f.SchedulerLeader.Value = cluster.Installation{}, cluster.Leader{} }, "Problem/installation/NotInstalled", "context"},

		{"your own scheduler", func(f *Facts) { f.Scheduler.Value, f.Config.Value = nil, nil }, "", "not run by the chart"},
		{"your own, down", func(f *Facts) { f.Scheduler.Value, f.Config.Value, f.SchedulerLeader.Value.Holder = nil, nil, "" }, "Problem/scheduler/NoLeader", "that you run yourself"},
		{"your own, on another Lease", func(f *Facts) {
			f.Scheduler.Value, f.Config.Value, f.SchedulerLeader.Value.Holder, f.SchedulerLeader.Value.Exists = nil, nil, "", false
		}, "Problem/scheduler/NoLeader", "scheduler.lease"},
		{"no election", func(f *Facts) { f.SchedulerLeader.Value = cluster.Leader{} }, "Warning/scheduler/NoLease", ""},
		{"scaled to zero", func(f *Facts) { f.SchedulerLeader.Value.Holder, f.Scheduler.Value.Spec.Replicas = "", new(int32(0)) }, "Problem/scheduler/NoLeader", "-n ports scale deployment/hostport-scheduler"},
		{"no image", func(f *Facts) {
			f.SchedulerLeader.Value.Holder, f.Programs.Value[cluster.SchedulerName] = "", []cluster.Program{{Name: "s", Node: "n1", Failure: "ImagePullBackOff"}}
		}, "Problem/scheduler/NoLeader", "pod ports/s on node n1: ImagePullBackOff\n  Fix: Push the images"},
		{"a bad configuration", func(f *Facts) { f.ConfigErr = errors.New("pools overlap") }, "Problem/scheduler/BadConfiguration", "pools overlap"},
		{"no standby", func(f *Facts) {
			f.Controller.Value.Status.ReadyReplicas, f.Programs.Value[cluster.ControllerName] = 1, []cluster.Program{{Name: "c", Failure: "Unschedulable"}}
		}, "Warning/controller/ReplicasNotReady", "describe pod c"},
		{"the controller is gone", func(f *Facts) {
			f.ControllerLeader.Value.Holder, f.Controller.Value, f.WebhookEndpoints.Value, f.Trial = "", nil, 0, Trial{}
		},
			"Problem/controller/NoLeader Problem/webhook/WebhookDown", "The Deployment hostport-controller is missing"},
		{"no claims' CRD", func(f *Facts) { f.Pods.ClaimsOff = true }, "Problem/controller/NoClaimsCRD", ""},
		{"claims are off", func(f *Facts) {
			f.Pods.ClaimsOff, f.Args.Claims = true, false
			delete(f.Guards.Value, "claims.hostports.dev")
		}, "", ""},

		{"a firewall", func(f *Facts) { f.trial(&cluster.Refused{Unanswered: "context deadline exceeded"}) }, "Problem/webhook/WebhookDown", "controller.hostNetwork"},
		{"no endpoint", func(f *Facts) { f.Trial, f.WebhookEndpoints.Value = Trial{}, 0 }, "Problem/webhook/WebhookDown", "describe service/hostport-controller"},
		{"no caBundle", func(f *Facts) { f.Trial, f.Webhooks.Value.Webhooks[0].ClientConfig.CABundle = Trial{}, nil }, "Problem/webhook/WebhookDown", "caBundle"},
		{"an expired one", func(f *Facts) { f.Trial, f.Now = Trial{}, f.Now.AddDate(2, 0, 0) }, "Problem/webhook/WebhookDown", "caBundle"},
		{"no webhook", func(f *Facts) { f.Webhooks.Value = nil }, "Problem/webhook/NoWebhook", "helm upgrade"},
		{"it is bypassed", func(f *Facts) { f.trial(nil) }, "Problem/webhook/WebhookBypassed", "namespace mine"},
		{"it does not validate", func(f *Facts) { f.trial(nil); f.Args.Validate = false }, "", "answered"},
		{"it is off", func(f *Facts) { f.Args.Mutate, f.Args.Validate, f.Webhooks.Value.Webhooks = false, false, nil }, "", "off, by the values"},
		{"another refusal", func(f *Facts) { f.trial(&cluster.Refused{Message: "no ServiceAccount"}) }, "Unknown/webhook", "no ServiceAccount"},

		{"a policy is missing", func(f *Facts) { delete(f.Guards.Value, fencing) }, "Problem/guards/GuardsMissing", "fencing.hostports.dev is missing"},
		{"fencing is off", func(f *Facts) {
			delete(f.Guards.Value, fencing)
			f.Controller.Value.Annotations, f.Announced.Value = map[string]string{fencingKey: "off"}, ""
		}, "", ""},
		{"a binding is missing", func(f *Facts) { f.Guards.Value["updates.hostports.dev"] = cluster.Guard{Policy: true} }, "Problem/guards/GuardsMissing", "no binding"},
		{"Deny and capacity need theirs", func(f *Facts) { f.Args.StaticPorts, f.Args.Capacity = admission.Deny, true }, "Problem/guards/GuardsMissing", "2 of the chart's"},
		{"a former leader is named", func(f *Facts) { f.Announced.Value = "old" }, "Problem/guards/WrongLeader", ""},
		{"none is", func(f *Facts) { f.Announced.Value = "" }, "Warning/guards/NotFenced", ""},

		{"an agent crashes", func(f *Facts) { f.breakAgent("CrashLoopBackOff", 0) }, "Problem/agents/AgentsNotReady", "agent-n1 on node n1: CrashLoopBackOff"},
		{"or stays unready", func(f *Facts) { f.breakAgent("", time.Hour) }, "Problem/agents/AgentsNotReady", "logs -l app.kubernetes.io/name=hostport-agent"},
		{"or is starting", func(f *Facts) { f.breakAgent("", time.Second) }, "", "1 of 2 ready"},
		{"or its node is down", func(f *Facts) {
			f.breakAgent("", time.Hour)
			f.Nodes.Value[0].Down, f.Nodes.Value[0].Agent = true, forwarding.Lost
		}, "", ""},
		{"their pods are refused", func(f *Facts) { f.Agent.Value.Status.NumberReady, f.Programs.Value = 0, nil }, "Problem/agents/AgentsNotReady", "describe daemonset/hostport-agent"},
		{"an agent is lost", func(f *Facts) { f.agentArgs(); f.Nodes.Value[0].Agent = forwarding.Lost }, "Problem/agents/AgentLost", "node n1"},
		{"none forwards", func(f *Facts) { f.agentArgs() }, "Problem/agents/NoForwarding", ""},
		{"all do", func(f *Facts) { f.agentArgs(); f.configure(map[string]string{nodeconfig.ForwardingLabel: "true"}, nil) }, "", "2 node(s) forward"},
		{"one masquerades", func(f *Facts) { f.Nodes.Value[1].Mode = forwarding.Masquerade }, "Warning/agents/Masquerading", "node n2"},
		{"as it was told to", func(f *Facts) {
			f.agentArgs("--mode=masquerade")
			f.configure(map[string]string{nodeconfig.ForwardingLabel: "true"}, nil)
			f.Nodes.Value[1].Mode = forwarding.Masquerade
		}, "", "1 masquerade"},
		{"they clean up", func(f *Facts) { f.agentArgs("cleanup", "--stay") }, "Warning/agents/CleaningUp", ""},

		{"no pool", func(f *Facts) { f.Catalog.Value, _ = f.Args.Catalog() }, "Problem/pools/NoPool", ""},
		{"pools overlap", func(f *Facts) { f.setPool("late", "7005") }, "Problem/pools/PoolNotServing", `pool late: ports 7005 belong to the older pool "default"`},
		{"an ephemeral pool", func(f *Facts) { f.setPool("high", "40000") }, "Warning/pools/PoolInEphemeralRange", ""},
		{"a pool on no node", func(f *Facts) { f.configure(nil, map[string]string{nodeconfig.ReservedKey: "7000-7009"}) }, "Warning/pools/PoolOnNoNode", ""},
		{"a bad annotation", func(f *Facts) { f.configure(nil, map[string]string{nodeconfig.ReservedKey: "many"}) },
			"Problem/pools/BadNodeAnnotation Warning/pools/PoolOnNoNode", "node n2: annotation hostports.dev/reserved"},
		{"a full pool", func(f *Facts) {
			for _, node := range f.Nodes.Value {
				node.Pods = []*cluster.Pod{{Node: node.Name, Ports: []cluster.Port{{Holding: podports.Holding{Ports: portset.Span(7000, 9), Protocols: podports.UDP}}}}}
			}
		}, "Warning/pools/PoolAlmostFull", "18 of 20 ports"},

		{"a pod waits for ports", func(f *Facts) { f.waiting("a", full, 0) }, "Problem/pods/WaitingForPorts", `in pool "default".` + "\n"},
		{"or for CPU", func(f *Facts) { f.waiting("a", "0/2 nodes are available: 2 Insufficient cpu.", time.Hour) }, "Warning/pods/WaitingForOther", ""},
		{"or is new", func(f *Facts) { f.waiting("a", "", time.Second) }, "", "1 waiting"},
		{"or is forgotten", func(f *Facts) { f.waiting("a", "", time.Hour) }, "Problem/pods/NotTried", "games/a"},
		{"or has no scheduler", func(f *Facts) { f.waiting("a", "", 0); f.SchedulerLeader.Value.Holder = "" }, "Problem/scheduler/NoLeader Problem/pods/NotTried", ""},
		{"no ports", func(f *Facts) { f.pod("a", cluster.Unassigned) }, "Problem/pods/Unassigned", ""},
		{"a damaged record", func(f *Facts) { f.pod("a", cluster.Ready).Distrusted = true }, "Problem/pods/RecordUntrusted", ""},
		{"a closed gate", func(f *Facts) {
			f.pod("a", cluster.Assigned).Obstacle = &cluster.Obstacle{Reason: "HostListens", Message: "sshd\x1b[2J"}
		}, "Problem/pods/NotForwarded", `HostListens: sshd\u001b`},
		{"a pod that starts", func(f *Facts) { f.pod("a", cluster.Assigned).Obstacle = &cluster.Obstacle{Reason: starting} }, "", ""},
		{"a lost address", func(f *Facts) { f.pod("a", cluster.Ready).Told.Preferred = "203.0.113.9" }, "Warning/pods/AddressChanged", "203.0.113.9"},

		{"an old Cilium", func(f *Facts) { f.addon("cilium", "quay.io/cilium/cilium:v1.17.4@sha256:ab") }, "Warning/network/Cilium", "v1.17.4"},
		{"a new one", func(f *Facts) { f.addon("cilium", "registry.example.com:5000/cilium/cilium:v1.18.0") }, "", ""},
		{"one by digest", func(f *Facts) { f.addon("anetd", "gke.example.com/cilium@sha256:ab") }, "Warning/network/Cilium", ""},
		{"its helpers", func(f *Facts) { f.addon("cilium-envoy", "quay.io/cilium/cilium-envoy:v1.3") }, "", ""},
		{"OVN-Kubernetes", func(f *Facts) { f.addon("ovnkube-node", "quay.io/release@sha256:ab") }, "Warning/network/OVNKubernetes", ""},
		{"kube-dns", func(f *Facts) { f.addon("dns", "registry.k8s.io/dns/k8s-dns-kube-dns:1.23.1") }, "Warning/network/KubeDNS", "CoreDNS"},
		{"CoreDNS under its name", func(f *Facts) { f.addon("kube-dns", "registry.k8s.io/coredns/coredns:v1.12.0") }, "", ""},
		{"a node's DNS cache", func(f *Facts) { f.addon("node-local-dns", "registry.k8s.io/dns/k8s-dns-node-cache:1.23.1") }, "", ""},
		{"AWS", func(f *Facts) { f.addon("lb", "public.ecr.aws/eks/aws-load-balancer-controller:v2.13.0") }, "Warning/network/AWSLoadBalancerController", ""},

		{"one namespace's pods", func(f *Facts) { f.Pods.Partial = true }, "Unknown/pools Unknown/pods Unknown/clashes Unknown/endpoints", "pools, pods, clashes, endpoints: you may not list pods in all"},
		{"no right at all", func(f *Facts) {
			*f = Facts{Installation: cluster.Installation{Args: f.Args}, Trial: Trial{Sent: true, Err: cluster.ErrNotAsked}}
			for _, denied := range []*bool{
				&f.Controller.Denied, &f.Scheduler.Denied, &f.Agent.Denied, &f.Config.Denied, &f.ControllerLeader.Denied, &f.SchedulerLeader.Denied,
				&f.Webhooks.Denied, &f.Catalog.Denied, &f.Guards.Denied, &f.Nodes.Denied, &f.Slices.Denied, &f.Addons.Denied,
			} {
				*denied = true
			}
		}, "Unknown/" + strings.Join(Names(), " Unknown/"), "not checked"},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := healthy(t)
			c.cause(f)
			checks := f.Checks()
			var got []string
			for _, check := range checks {
				for _, finding := range check.Findings {
					if got = append(got, fmt.Sprintf("%s/%s/%s", finding.Severity, check.Name, finding.Reason)); finding.Fix == "" {
						t.Errorf("%s names no fix", finding.Reason)
					}
				}
				if len(check.NotChecked) > 0 {
					got = append(got, "Unknown/"+check.Name)
				}
			}
			if text := report(t, checks, output.Table); strings.Join(got, " ") != c.want || !strings.Contains(text, c.says) {
				t.Errorf("got %q, want %q and the words %q:\n%s", got, c.want, c.says, text)
			}
		})
	}
}

func TestManyFindingsFitOnAScreen(t *testing.T) {
	f := healthy(t)
	for i := range 500 {
		f.pod(fmt.Sprint("p", i), cluster.Unassigned)
	}
	if text := report(t, f.Checks(), output.Table); strings.Count(text, "\n") > 24 || !strings.Contains(text, "games/p2\n  and 497 more") {
		t.Errorf("the report is:\n%s", text)
	}
	if text := report(t, f.Checks(), output.Wide); !strings.Contains(text, "games/p499") {
		t.Error("-o wide leaves pods out")
	}
}

func TestWarnOnly(t *testing.T) {
	f := healthy(t)
	f.pod("a", cluster.Unassigned)
	f.Announced.Value = "old"
	states := map[string]State{}
	for _, c := range f.Checks("pods") {
		if c.State != OK {
			states[c.Name] = c.State
		}
	}
	if want := (map[string]State{"pods": Warning, "guards": Problem}); !maps.Equal(states, want) {
		t.Errorf("got %v, want %v", states, want)
	}
}

func TestEveryRefusalIsAboutPorts(t *testing.T) {
	for message, want := range map[string]bool{
		allocator.ErrUnreported.Message:                                true,
		allocator.ErrNamespaceUnseen.Message:                           true,
		claims.Off.Message:                                             true,
		(&claims.Claim{Node: "n1"}).Elsewhere().Message:                true,
		"node(s) may still have a process on the kept host port ":      true,
		"invalid host port request: ":                                  true,
		"no host port pool is serving":                                 true,
		"the pod's namespace may not use host port pool":               true,
		"node(s) already use host port":                                true,
		"node(s) have an unreadable annotation hostports.dev/reserved": true,
		"node(s) have no address of type ExternalIP":                   true,
		"the pod's group ":                                             true,
		"Insufficient udp.hostports.dev/default":                       true,
		"Insufficient cpu":                                             false,
		"node(s) had untolerated taint(s)":                             false,
	} {
		if got := aboutPorts(&cluster.Obstacle{Message: "0/1 nodes are available: 1 " + message + "."}); got != want {
			t.Errorf("%q: got %t, want %t", message, got, want)
		}
	}
}
