package install

import (
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"hostports.dev/scheduler/internal/mistakes"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/test/testenv"
)

// ours returns what our policy has warned of since the last call.
func (u *user) ours() (messages []string) {
	for _, warning := range u.warnings {
		if _, message, ok := strings.Cut(warning, "with binding 'warnings.hostports.dev': "); ok {
			messages = append(messages, message)
		}
	}
	u.warnings = nil
	return messages
}

func wantOne(t *testing.T, what string, got []string, want string) {
	t.Helper()
	if want == "" && len(got) > 0 || want != "" && (len(got) != 1 || !strings.Contains(got[0], want)) {
		t.Errorf("%s: the warnings are %q, want %q", what, got, want)
	}
}

// A mistake gets the same words on a pod, on each kind of workload, and in the scheduler's event.
func TestMistakes(t *testing.T) {
	u, namespace := tenant(t)
	pod := func(requests, container string) *v1.Pod {
		return podWith(t, namespace, requests, "hostNetwork: true, containers: [{name: c, image: i, "+container+"}]")
	}
	forwarded := func(requests, container string) *v1.Pod {
		return changed(pod(requests, container), func(s *v1.PodSpec) { s.HostNetwork = false })
	}
	typed := func(key, value string) *v1.Pod {
		return annotated(plainPod(namespace, "p"), map[string]string{key: value})
	}
	const readsGame = `env: [{name: P, valueFrom: {fieldRef: {fieldPath: "metadata.annotations['port.hostports.dev/game']"}}}]`
	const dead = "can never reach it"
	beforeMutation := dead
	if hasMutatingPolicies() {
		beforeMutation = ""
	}
	for name, c := range map[string]struct {
		pod  *v1.Pod
		want string
	}{
		"nothing wrong":                  {pod("game: udp", readsGame+", livenessProbe: {tcpSocket: {port: 22}}"), ""},
		"a fixed port on the host":       {pod("rtc: udp,count=200", "ports: [{name: http, containerPort: 7880}]"), "add replaces=7880"},
		"a fixed port without a request": {pod("", "ports: [{containerPort: 7880}]"), ""},
		"a hostPort beside its request":  {forwarded("web: 8000/tcp", "ports: [{containerPort: 8000, hostPort: 80}]"), "add replaces=8000"},
		"a hostPort for something else":  {forwarded("web: 8000/tcp", "ports: [{containerPort: 53, hostPort: 53}]"), ""},
		"a hostPort inside a block":      {forwarded("rtp: 8000/udp,count=4", "ports: [{containerPort: 8003, hostPort: 8003, protocol: UDP}]"), "container port 8003 is a fixed"},
		"a hostPort after a block":       {forwarded("rtp: 8000/udp,count=4", "ports: [{containerPort: 8004, hostPort: 8004, protocol: UDP}]"), ""},
		"a declared port's name alone":   {forwarded("web: tcp+udp", "ports: [{name: web, containerPort: 8000}]"), "start its value with web/"},
		"its name and its port":          {forwarded("web: web/tcp", "ports: [{name: web, containerPort: 8000}]"), ""},
		"its name and replaces":          {forwarded("web: tcp,replaces=web", "ports: [{name: web, containerPort: 8000}]"), ""},
		"its name in another protocol":   {forwarded("web: udp", "ports: [{name: web, containerPort: 8000}]"), ""},
		"its name and its hostPort":      {forwarded("web: tcp", "ports: [{name: web, containerPort: 8000, hostPort: 80}]"), "add replaces=8000"},
		"our variable in a probe":        {pod("web: tcp", `readinessProbe: {exec: {command: [check, "--port=$(HOSTPORT_WEB)"]}}`), "has a probe with $(HOSTPORT_WEB), which"},
		"other variables in a probe":     {pod("web: tcp", `readinessProbe: {exec: {command: [sh, -c, "check $HOSTPORT_WEB $$(HOSTPORT_WEB) $(OWN)"]}}`), ""},
		"a plural":                       {typed("requests.hostports.dev/game", "udp"), "requests.hostports.dev/game asks for no host port"},
		"a singular":                     {typed("request.hostport.dev/game", ""), "asks for no host port"},
		"another domain":                 {typed("request.hostports.io/game", "7777"), "asks for no host port"},
		"no slash":                       {typed("request.hostports.dev.game", "udp"), "asks for no host port"},
		"no prefix":                      {typed("hostports.dev/game", "7777/UDP, count=2"), "asks for no host port"},
		"the other way round":            {typed("hostports.dev/request-game", ""), "asks for no host port"},
		"another product's key":          {typed("example.com/hostport", "udp"), ""},
		"a copy by kubectl debug":        {pod("", readsGame), "--keep-annotations"},
		"a variable of another name":     {pod("gaem: udp", readsGame), "reads the port game"},
		"a probe of an assigned port":    {pod("web: tcp", "livenessProbe: {httpGet: {port: web}}"), "container c has a probe or hook on port web that " + dead},
		"a probe of a UDP request":       {forwarded("web: 80/udp", "readinessProbe: {tcpSocket: {port: web}}"), dead},
		"a probe of a container port":    {forwarded("web: 80/tcp", "startupProbe: {tcpSocket: {port: web}}"), beforeMutation},
		"a hook":                         {forwarded("web: 80/tcp", "lifecycle: {preStop: {httpGet: {port: web}}}"), dead},
		"a probe of a port that is gone": {annotated(pod("web: tcp,replaces=80", "livenessProbe: {grpc: {port: 80}}"), map[string]string{podports.ReplacedKey: ":80/TCP"}), dead},
		"the helper, which is off":       {pod("web: tcp", "livenessProbe: {exec: {command: [/hostports/probe, grpc, --port=web]}}"), "only with probes.enabled"},
	} {
		stored, err := u.try(t, c.pod)
		testenv.Must(t, err)
		onPod := u.ours()
		wantOne(t, name, onPod, c.want)
		if inEvent := mistakes.In(stored); !slices.Equal(inEvent, onPod) {
			t.Errorf("%s: the event would say %q, and the policy says %q", name, inEvent, onPod)
		}
		kinds := len(u.tryWorkloads(t, c.pod))
		if onWorkloads := u.ours(); !slices.Equal(onWorkloads, slices.Repeat(onPod, kinds)) {
			t.Errorf("%s: %d workloads get %q, and the pod %q", name, kinds, onWorkloads, onPod)
		}
	}

	if hasMutatingPolicies() {
		stored, err := u.try(t, pod("db: tcp,env=DB_PORT", `env: [{name: DB_PORT, value: "6379"}], livenessProbe: {exec: {command: [ping, "$(DB_PORT)"]}}`))
		testenv.Must(t, err)
		wantOne(t, "the variable of env in a probe", u.ours(), "has a probe with $(DB_PORT)")
		wantOne(t, "the variable of env in a probe, in the event", mistakes.In(stored), "has a probe with $(DB_PORT)")
	}

	labelled := plainPod(namespace, "p")
	labelled.Labels = map[string]string{podports.RequestPrefix + "game": "udp"}
	_, err := u.try(t, labelled)
	testenv.Must(t, err)
	wantOne(t, "a label", u.ours(), "write it as the annotation")
	wantOne(t, "a label, in the event", mistakes.In(labelled), "write it as the annotation")
}

func TestMistakesOfWorkloads(t *testing.T) {
	u, namespace := tenant(t)
	for name, c := range map[string]struct{ own, template, want string }{
		"on the Deployment itself": {own: "udp", want: "does nothing on the Deployment itself: move it to the pod template"},
		"on both":                  {own: "udp", template: "game: udp"},
		"keep":                     {template: "game: udp, Keep", want: "use a StatefulSet"},
	} {
		d := deployment(podWith(t, namespace, c.template, "containers: [{name: c, image: i}]"))
		if c.own != "" {
			d.Annotations = map[string]string{podports.RequestPrefix + "game": c.own}
		}
		_, err := u.AppsV1().Deployments(namespace).Create(t.Context(), d, dryRun)
		testenv.Must(t, err)
		wantOne(t, name, u.ours(), c.want)
	}
}

// A pod's spec cannot change, so a file that admission has overruled cannot be applied twice.
func TestPodThatCannotBeAppliedAgain(t *testing.T) {
	needMutatingPolicies(t)
	u, namespace := tenant(t)
	for name, c := range map[string]struct{ request, spec, want string }{
		"named":    {"udp", `"schedulerName":"default-scheduler",`, "a second time will be forbidden"},
		"unnamed":  {"udp", "", ""},
		"ours":     {"udp", `"schedulerName":"hostport-scheduler",`, ""},
		"replaced": {"udp,env=A", "", "a second time will be forbidden"},
		"gated":    {"udp", `"readinessGates":[{"conditionType":"example.com/x"}],`, "a second time will be forbidden"},
	} {
		file := `{"apiVersion":"v1","kind":"Pod","metadata":{"name":"` + name + `","annotations":{"request.hostports.dev/game":"` + c.request + `"}},` +
			`"spec":{` + c.spec + `"containers":[{"name":"c","image":"i","env":[{"name":"A","value":"1"}]}]}}`
		apply := func() error {
			_, err := u.CoreV1().Pods(namespace).Patch(t.Context(), name, types.ApplyPatchType, []byte(file), metav1.PatchOptions{FieldManager: "kubectl"})
			return err
		}
		testenv.Must(t, apply())
		wantOne(t, name+", on the server", u.ours(), c.want)
		if err := apply(); (err != nil) != (c.want != "") {
			t.Errorf("%s: the second apply gives %v", name, err)
		}

		pod := podWith(t, namespace, "game: "+c.request, c.spec+`containers: [{name: c, image: i, env: [{name: A, value: "1"}]}]`)
		if pod.Annotations[v1.LastAppliedConfigAnnotation] = file; c.spec == "" {
			pod.Spec.SchedulerName = ""
		}
		_, err := u.try(t, pod)
		testenv.Must(t, err)
		wantOne(t, name+", on the client", u.ours(), c.want)
	}
}
