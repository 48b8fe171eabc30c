package podports_test

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"hostports.dev/scheduler/internal/ports/podports"
)

// member takes an owner such as "Job/train", and labels in which "lws/" and "js/" stand for the two projects' prefixes.
func member(t *testing.T, request, owner, podLabels string) *v1.Pod {
	set, err := labels.ConvertSelectorToLabelsMap(strings.NewReplacer(
		"lws/", "leaderworkerset.sigs.k8s.io/", "js/", "jobset.sigs.k8s.io/", "JOB", "batch.kubernetes.io/job-completion-index", "STS", "apps.kubernetes.io/pod-index",
	).Replace(podLabels))
	if err != nil {
		t.Fatal(err)
	}
	pod := &v1.Pod{ObjectMeta: metav1.ObjectMeta{UID: "u1", Labels: set, Annotations: map[string]string{podports.RequestPrefix + "master": request}}}
	if kind, name, ok := strings.Cut(owner, "/"); ok {
		pod.OwnerReferences = []metav1.OwnerReference{{Kind: kind, Name: name, UID: "1a2b3c4d-5e6f", Controller: new(true)}}
	}
	return pod
}

func TestGroupAndLeader(t *testing.T) {
	for _, c := range []struct{ request, owner, labels, want string }{
		{"tcp,group", "Job/train", "", "Job/train@1a2b3c4d holds"},
		{"tcp,group,leader", "Job/train", "JOB=0", "Job/train@1a2b3c4d holds"},
		{"tcp,group,leader", "Job/train", "JOB=10", "Job/train@1a2b3c4d is told"},
		{"tcp,group,leader", "StatefulSet/ranks", "STS=0", "StatefulSet/ranks holds"},
		{"tcp,group,leader", "StatefulSet/ranks", "STS=1", "StatefulSet/ranks is told"},
		{"tcp,group,leader", "", "statefulset.kubernetes.io/pod-name=my-ranks-1,STS=1", "StatefulSet/my-ranks is told"},
		{"tcp,group,leader", "Job/a-workers-1", "js/jobset-name=a,js/jobset-uid=99887766-55,JOB=1", "JobSet/a@99887766 is told"},
		{"tcp,group", "Job/a-workers-1", "js/jobset-name=a", "JobSet/a holds"},
		{"tcp,group,leader", "StatefulSet/m", "lws/name=m,lws/group-index=3,lws/worker-index=0,STS=3", "LeaderWorkerSet/m/3 holds"},
		{"tcp,group,leader", "StatefulSet/m-3", "lws/name=m,lws/group-index=3,lws/worker-index=1,STS=1", "LeaderWorkerSet/m/3 is told"},
		{"tcp,group", "", "lws/group-key=abc", "LeaderWorkerSet/abc holds"},
		{"tcp,group=id", "Job/train", "id=7,js/jobset-name=a", "id=7 holds"},
		{"tcp,group=id,leader=role:master", "", "id=7,role=master,JOB=1", "id=7 holds"},
		{"tcp,group=id,leader=role:master", "", "id=7,role=worker,JOB=0", "id=7 is told"},
		{"tcp,group=id,leader=role:", "", "id=7", "id=7 is told"},
		{"tcp,group", "StatefulSet/" + strings.Repeat("a", 200), "", strings.Repeat("a", 81) + "~"},

		{"tcp,group", "", "", "the pod has none: write group=LABEL"},
		{"tcp,group=id", "Job/train", "ID=7", "lacks a value for the label id"},
		{"tcp,group=id", "Job/train", "id=", "lacks a value for the label id"},
		{"tcp,group,leader", "Job/train", "", "completionMode: Indexed"},
		{"tcp,group", "StatefulSet/m", "lws/name=m", "check LeaderWorkerSet's webhook"},
	} {
		requests, err := podports.Requests(member(t, c.request, c.owner, c.labels))
		got := fmt.Sprint(err)
		if err == nil {
			got = requests[0].Group + map[bool]string{false: " holds", true: " is told"}[requests[0].Told]
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%q in %q with the labels %q: got %q, want %q", c.request, c.owner, c.labels, got, c.want)
		}
	}
}

func TestRelabelledMemberCannotLeadUncounted(t *testing.T) {
	pod := member(t, "tcp,group,leader", "Job/train", "JOB=0")
	pod.Annotations[podports.ToldKey] = "other,master"
	if _, err := podports.Requests(pod); !strings.Contains(fmt.Sprint(err), "its labels have changed") {
		t.Errorf("got the error %v", err)
	}
}

func TestBoundMemberGoesByItsRecord(t *testing.T) {
	for index, holds := range []int{1, 0} {
		pod := member(t, "tcp,group,leader", "Job/train", fmt.Sprint("JOB=", index))
		requests, _ := podports.Requests(pod)
		want := []podports.Assigned{requests[0].Assign(7000)}
		annotations, _ := podports.BindingAnnotations(pod, "n1", podports.Addresses{}, requests, want)
		maps.Copy(pod.Annotations, annotations)
		pod.Spec.NodeName = "n1"

		damaged := pod.DeepCopy()
		damaged.Annotations[podports.RecordKey] = "{"
		pod.Labels, pod.OwnerReferences = nil, nil
		held, heldErr := podports.Holdings(pod)
		answers, err := podports.Answers(pod)
		if len(held) != holds || len(answers) != holds || heldErr != nil || err != nil || pod.Annotations[podports.PortPrefix+"master"] != "7000" {
			t.Errorf("member %d holds %v (%v), and is reached on %v (%v)", index, held, heldErr, answers, err)
		}
		for _, pod := range []*v1.Pod{pod, damaged} {
			if got := podports.SharedPorts(pod); !slices.Equal(got, want) {
				t.Errorf("member %d with the record %s shares %+v, want %+v", index, pod.Annotations[podports.RecordKey], got, want)
			}
		}
	}
}

func TestStoredRecordOfAMember(t *testing.T) {
	stored, err := os.ReadFile("testdata/v1/group.json")
	if err != nil {
		t.Fatal(err)
	}
	record, err := podports.ParseRecord(string(stored))
	want := []podports.Assigned{
		{Name: "master", Pool: "default", Protocols: podports.TCP, Port: 20417, Count: 1, Group: "Job/train@1a2b3c4d", Told: true},
		{Name: "ssh", Pool: "default", Protocols: podports.TCP, Port: 20500, Count: 1, Group: "job-id=7"},
	}
	if err != nil || !slices.Equal(record.Ports, want) || !slices.Equal(record.Held(), want[1:]) {
		t.Errorf("got %+v, %v", record, err)
	}
}
