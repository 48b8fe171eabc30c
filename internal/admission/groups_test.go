package admission_test

import (
	"testing"

	"hostports.dev/scheduler/internal/admission"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/ports/resources"
)

func TestOnlyTheLeaderIsCountedAndGated(t *testing.T) {
	for index, want := range []struct {
		counts resources.Counts
		gates  int
		told   string
	}{{resources.Counts{"tcp.hostports.dev/default": 1}, 1, ""}, {nil, 0, "master"}} {
		// The template counts the port, as one that Kueue reads must, and has been copied from a member that was only told.
		template := newPod(t, "master: tcp,group,leader,env=MASTER_PORT; hostports.dev/told: master", "containers: [{name: c, resources: {limits: {tcp.hostports.dev/default: 1}}}]")
		r := rules(withCapacity)
		pod, _ := admission.Workload{Kind: "Job", Indexes: 2, Pod: template}.Member(index)
		for range 2 {
			_, err := r.AdmitPod(pod)
			wantError(t, err, "")
			same(t, "counts", resources.Requested(pod), want.counts)
			same(t, "gates", len(pod.Spec.ReadinessGates), want.gates)
			same(t, "told", pod.Annotations[podports.ToldKey], want.told)
			same(t, "variables", variablesOf(pod.Spec.Containers[0]), "MASTER ADDRESSES MASTER_PORT<port.hostports.dev/master")
		}
	}
}

func TestWorkloadsWithGroups(t *testing.T) {
	const (
		probed = onHost + "containers: [{name: c, readinessProbe: {tcpSocket: {port: p}}}]"
		lws    = "leaderworkerset.sigs.k8s.io/"
	)
	for _, c := range []struct {
		kind, annotations, spec string
		labels                  map[string]string
		refusal, warning        string
	}{
		{kind: "IndexedJob", annotations: "p: tcp,group,leader,env=MASTER_PORT"},
		{kind: "StatefulSet", annotations: "p: tcp,group,leader"},
		{kind: "DaemonSet", annotations: "p: tcp,group"},
		{kind: "Job", annotations: "p: tcp,group=batch.kubernetes.io/job-name"},
		{kind: "Job", annotations: "p: tcp,group=id,leader=role:master", labels: map[string]string{"id": "7"}},
		{kind: "Job", annotations: "p: tcp,group,leader", refusal: "completionMode: Indexed"},
		{kind: "Deployment", annotations: "p: tcp,group,leader", refusal: "leader=LABEL:VALUE"},
		{kind: "Job", annotations: "p: tcp,group=id", warning: "lacks a value for the label id"},

		{kind: "Deployment", annotations: "p: tcp,group=pod-template-hash"},
		{kind: "Deployment", annotations: "p: tcp,group=job-name", warning: "lacks a value for the label job-name"},
		{kind: "StatefulSet", annotations: "p: tcp,group", spec: probed},
		{kind: "JobOfOne", annotations: "p: tcp,group,leader", spec: probed},
		{kind: "IndexedJob", annotations: "p: tcp,group,leader", spec: probed, refusal: "only the group's leader holds"},
		{kind: "StatefulSet", annotations: "p: tcp,group,leader", spec: probed, refusal: "only the group's leader holds"},
		{kind: "StatefulSet", annotations: "p: tcp,group,leader", spec: probed, labels: map[string]string{lws + "name": "m", lws + "worker-index": "0"}},
		{kind: "StatefulSet", annotations: "p: tcp,group,leader", spec: probed, labels: map[string]string{lws + "name": "m"}, refusal: "only the group's leader holds"},
		{kind: "StatefulSet", annotations: "p: tcp,group,leader", spec: onHost + "containers: [{name: c, startupProbe: {tcpSocket: {port: p, host: ranks-0.ranks}}}]"},

		{kind: "Job", annotations: "p: tcp,env=MASTER_PORT", warning: "add the options group,leader"},
		{kind: "StatefulSet", annotations: "p: tcp,sticky,env=MASTER_PORT", warning: "add the options group,leader"},
		{kind: "CronJob", annotations: "p: tcp; env.hostports.dev/MASTER_PORT: $(HOSTPORT_P)", warning: "add the options group,leader"},
		{kind: "IndexedJob", annotations: "p: tcp", spec: "containers: [{name: c, env: [{name: MASTER_PORT, value: $(HOSTPORT_P)}]}]", warning: "add the options group,leader"},
		{kind: "Job", annotations: "p: tcp,port=29500,env=MASTER_PORT"},
		{kind: "Job", annotations: "p: tcp", spec: "containers: [{name: c, env: [{name: MASTER_PORT, value: '29500'}]}]"},
		{kind: "Deployment", annotations: "p: tcp,env=MASTER_PORT"},
	} {
		t.Run(c.kind+" "+c.annotations, func(t *testing.T) {
			if c.spec == "" {
				c.spec = plain
			}
			w := admission.Workload{Kind: c.kind, Pod: newPod(t, c.annotations, c.spec)}
			if w.Indexes = map[string]int{"JobOfOne": 1, "IndexedJob": 4}[c.kind]; w.Indexes > 0 {
				w.Kind = "Job"
			}
			w.Pod.Labels = c.labels
			warnings, err := rules().AdmitWorkload(w)
			wantError(t, err, c.refusal)
			wantWarning(t, warnings, c.warning)
		})
	}
}

// Only a controller sees the warnings for a JobSet's Jobs, so their pods get an event.
func TestLaterRankWithItsOwnRendezvousPort(t *testing.T) {
	for index, want := range map[string]string{"0": "", "1": "add the options group,leader"} {
		pod := newPod(t, "p: tcp,env=MASTER_PORT; batch.kubernetes.io/job-completion-index: "+index, plain)
		wantWarning(t, admission.Mistakes(pod), want)
	}
}

func TestBarePodWithoutAGroup(t *testing.T) {
	pod := newPod(t, "p: tcp,group", plain)
	_, err := rules().AdmitPod(pod)
	wantError(t, err, "write group=LABEL")
}
