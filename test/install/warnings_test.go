package install

import (
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/test/testenv"
)

// internal/admission has the tables of warnings. These show that they reach the author, for each thing that a match condition looks at.
func TestWarningsReachTheAuthor(t *testing.T) {
	u, namespace := tenant(t)
	labelled := plainPod(namespace, "p")
	labelled.Labels = map[string]string{podports.RequestPrefix + "game": "udp"}
	for name, c := range map[string]staticCase{
		"a label":         {labelled, "write it as the annotation"},
		"a misspelt key":  {annotated(plainPod(namespace, "p"), map[string]string{"requests.hostport.dev/game": "udp"}), "write it as the annotation"},
		"a missing pool":  {testenv.Pod(namespace, "p", "game: udp,pool=nowhere"), `there is no pool "nowhere"`},
		"the pod network": {podWith(t, namespace, "game: udp", "containers: [{name: c, image: i}]"), "allow-forwarding=true; and because no node forwards"},
		"nothing wrong":   {testenv.Pod(namespace, "p", "game: udp"), ""},
	} {
		t.Run(name, func(t *testing.T) { u.awaitWarning(t, c.pod, c.want) })
	}
}

func TestMistakesOfWorkloads(t *testing.T) {
	u, namespace := tenant(t)
	for name, c := range map[string]struct{ own, template, want string }{
		"on the Deployment itself": {own: "udp", want: "does nothing on the Deployment itself: move it to the pod template"},
		"on both":                  {own: "udp", template: "game: udp"},
		"keep":                     {template: "game: udp, Keep", want: "use a StatefulSet"},
	} {
		d := deployment(podWith(t, namespace, c.template, "hostNetwork: true, containers: [{name: c, image: i}]"))
		if c.own != "" {
			d.Annotations = map[string]string{podports.RequestPrefix + "game": c.own}
		}
		_, err := u.AppsV1().Deployments(namespace).Create(t.Context(), d, dryRun)
		testenv.Must(t, err)
		u.wantWarning(t, name, c.want)
	}
}

// A pod's spec cannot change, so a file that admission has overruled cannot be applied twice.
func TestPodThatCannotBeAppliedAgain(t *testing.T) {
	u, namespace := tenant(t)
	for name, c := range map[string]struct{ request, spec, want string }{
		"named":    {"udp", `"schedulerName":"default-scheduler",`, "a second time will be forbidden"},
		"unnamed":  {"udp", "", ""},
		"ours":     {"udp", `"schedulerName":"hostport-scheduler",`, ""},
		"replaced": {"udp,env=A", "", "a second time will be forbidden"},
	} {
		file := `{"apiVersion":"v1","kind":"Pod","metadata":{"name":"` + name + `","annotations":{"request.hostports.dev/game":"` + c.request + `"}},` +
			`"spec":{"hostNetwork":true,` + c.spec + `"containers":[{"name":"c","image":"i","env":[{"name":"A","value":"1"}]}]}}`
		apply := func() error {
			_, err := u.CoreV1().Pods(namespace).Patch(t.Context(), name, types.ApplyPatchType, []byte(file), metav1.PatchOptions{FieldManager: "kubectl"})
			return err
		}
		testenv.Must(t, apply())
		u.wantWarning(t, name+", on the server", c.want)
		if err := apply(); (err != nil) != (c.want != "") {
			t.Errorf("%s: the second apply gives %v", name, err)
		}

		pod := podWith(t, namespace, "game: "+c.request, c.spec+`hostNetwork: true, containers: [{name: c, image: i, env: [{name: A, value: "1"}]}]`)
		if pod.Annotations[v1.LastAppliedConfigAnnotation] = file; c.spec == "" {
			pod.Spec.SchedulerName = ""
		}
		_, err := u.try(t, pod)
		testenv.Must(t, err)
		u.wantWarning(t, name+", on the client", c.want)
	}
}

// wantWarning checks the warnings since the last call.
func (u *user) wantWarning(t *testing.T, what, want string) {
	t.Helper()
	if err := u.warned(want); err != nil {
		t.Errorf("%s: %v", what, err)
	}
	u.warnings = nil
}
