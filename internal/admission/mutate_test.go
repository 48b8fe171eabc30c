package admission_test

import (
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hostports.dev/scheduler/internal/admission"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/ports/resources"
)

func TestOneAnnotationIsEnough(t *testing.T) {
	same(t, "the spec", admit(t, rules(), newPod(t, "my-rtp: udp, Count = 1", plain)).Spec, parse[v1.PodSpec](t, `
		schedulerName: hostport-scheduler, readinessGates: [{conditionType: hostports.dev/forwarded}],
		containers: [{name: c, env: [
			{name: HOSTPORT_MY_RTP, valueFrom: {fieldRef: {apiVersion: v1, fieldPath: "metadata.annotations['port.hostports.dev/my-rtp']"}}},
			{name: HOSTPORT_LAST_MY_RTP, valueFrom: {fieldRef: {apiVersion: v1, fieldPath: "metadata.annotations['last-port.hostports.dev/my-rtp']"}}},
			{name: HOSTPORT_ADDRESS, valueFrom: {fieldRef: {apiVersion: v1, fieldPath: "metadata.annotations['hostports.dev/address']"}}},
			{name: HOSTPORT_ADDRESS_IPV4, valueFrom: {fieldRef: {apiVersion: v1, fieldPath: "metadata.annotations['hostports.dev/address-ipv4']"}}},
			{name: HOSTPORT_ADDRESS_IPV6, valueFrom: {fieldRef: {apiVersion: v1, fieldPath: "metadata.annotations['hostports.dev/address-ipv6']"}}}]}]`))
}

func TestPodsThatStayAsTheyAre(t *testing.T) {
	for name, c := range map[string]struct {
		annotations, spec string
		option            option
	}{
		"unrelated":                 {"", "containers: [{name: c, livenessProbe: {httpGet: {port: web}}}]", withCapacity},
		"similar keys":              {"my.request.hostports.dev/a: ?; report.hostports.dev/a: ?; hostports.dev/address-book: ?", plain, nil},
		"a static port":             {"", "containers: [{name: c, ports: [{containerPort: 80, hostPort: 80}]}]", withPools(pool("default", "20000-29999"))},
		"with mutation off":         {"game: udp", "schedulerName: " + ours + ", " + plain, noMutation},
		"unchecked, and unreadable": {"game: quic", "schedulerName: " + ours + ", " + plain, noValidation},
	} {
		t.Run(name, func(t *testing.T) {
			same(t, "the pod", admit(t, rules(c.option), newPod(t, c.annotations, c.spec)), newPod(t, c.annotations, c.spec))
		})
	}
}

func TestVariables(t *testing.T) {
	const env = podports.EnvPrefix
	for name, c := range map[string]struct{ annotations, own, want string }{
		"ours come first":       {"rtp: udp,count=2; a: udp,pool=count", "{name: L, value: $(HOSTPORT_RTP)}", "A RTP LAST_RTP ADDRESSES L=$(HOSTPORT_RTP)"},
		"its own of ours stays": {"a: udp; b: udp", "{name: HOSTPORT_A, value: mine}", "B ADDRESSES HOSTPORT_A=mine"},
		"env overrides":         {"a: udp,env=PORT", "{name: PORT, value: '1'}, {name: X}, {name: PORT, value: '2'}", "A ADDRESSES PORT<port.hostports.dev/a X="},
		"an annotation":         {"a: udp,count=2;" + env + "End: $(HOSTPORT_ADDRESS):$(HOSTPORT_LAST_A)\r\n", "{name: End, value: old}", "A LAST_A ADDRESSES End=$(HOSTPORT_ADDRESS):$(HOSTPORT_LAST_A)"},
		"other text stays text": {"a: udp;" + env + "T: $(SECRET) $$ $HOME", "", "A ADDRESSES T=$$(SECRET) $$$$ $$HOME"},
		"empty, over a Secret":  {"a: udp;" + env + "T: ", "{name: X}, {name: T, valueFrom: {secretKeyRef: {name: s, key: k}}}", "A ADDRESSES T= X="},
		"after what it reads":   {"a: udp;" + env + "T: $(HOSTPORT_A)", "{name: HOSTPORT_A, value: '1'}, {name: X}", "ADDRESSES HOSTPORT_A=1 T=$(HOSTPORT_A) X="},
	} {
		t.Run(name, func(t *testing.T) {
			pod := admit(t, rules(), newPod(t, c.annotations, "containers: [{name: c, env: ["+c.own+"]}], initContainers: [{name: i, env: ["+c.own+"]}]"))
			same(t, "the container", variablesOf(pod.Spec.Containers[0]), c.want)
			same(t, "the init container", variablesOf(pod.Spec.InitContainers[0]), c.want)
		})
	}
}

func TestReadinessGateIsForThePodNetwork(t *testing.T) {
	const gate, other = "{conditionType: hostports.dev/forwarded}", "{conditionType: example.com/other}"
	for given, want := range map[string]string{
		onHost:                              "",
		"":                                  "readinessGates: [" + gate + "]",
		"readinessGates: [" + other + "], ": "readinessGates: [" + other + "," + gate + "]",
		"readinessGates: [" + gate + "], ":  "readinessGates: [" + gate + "]",
	} {
		same(t, given, admit(t, rules(), newPod(t, "game: udp", given+plain)).Spec.ReadinessGates, parse[v1.PodSpec](t, want).ReadinessGates)
	}
}

func TestReplaces(t *testing.T) {
	const dns = "{name: dns, containerPort: 53, hostPort: 53, protocol: UDP}, {containerPort: 53, hostPort: 53}"
	for name, c := range map[string]struct{ requests, network, ports, want, noted string }{
		"on the host network":  {"a: tcp+udp,replaces=dns", onHost, dns, "", "dns:53/UDP,:53/TCP"},
		"on the pod network":   {"a: tcp+udp,replaces=53", "", dns, "{name: dns, containerPort: 53, protocol: UDP}, {containerPort: 53}", ""},
		"listen=assigned":      {"a: tcp+udp,replaces=53,listen=assigned", "", dns, "", "dns:53/UDP,:53/TCP"},
		"a request for each":   {"a: tcp,replaces=53; b: udp,replaces=53", onHost, dns, "", "dns:53/UDP,:53/TCP"},
		"an undeclared number": {"a: tcp,replaces=8081", onHost, "", "", ""},
		"a block":              {"a: tcp,replaces=1,count=3", "", "{containerPort: 1, hostPort: 1}, {containerPort: 3, hostPort: 3}, {containerPort: 4, hostPort: 4}", "{containerPort: 1}, {containerPort: 3}, {containerPort: 4, hostPort: 4}", ""},
		"one name, two ports":  {"a: http/tcp; b: tcp,replaces=2,listen=assigned", "", "{name: http, containerPort: 1}, {name: http, containerPort: 2}", "{name: http, containerPort: 1}", ":2/TCP"},
	} {
		t.Run(name, func(t *testing.T) {
			pod := admit(t, rules(), newPod(t, c.requests, c.network+plain+", initContainers: [{name: side, restartPolicy: Always, ports: ["+c.ports+"]}]"))
			if want := parse[v1.Container](t, "ports: ["+c.want+"]").Ports; !slices.Equal(podports.Declared(pod), want) {
				t.Errorf("the ports are %v, want %v", podports.Declared(pod), want)
			}
			same(t, "the note", pod.Annotations[podports.ReplacedKey], c.noted)
		})
	}
}

func TestCounts(t *testing.T) {
	const low = "containers: [{name: a}, {name: b, resources: {limits: {udp.hostports.dev/media: 1}}}]"
	pod := admit(t, rules(withCapacity), newPod(t, "a: udp,count=3,pool=media; b: tcp+udp,pool=media", low))
	want := resources.Counts{"udp.hostports.dev/media": 4, "tcp.hostports.dev/media": 1}
	same(t, "the requests", resources.Requested(pod), want)
	same(t, "the limits", resources.In(pod.Spec.Containers[1].Resources.Limits), want)

	admit(t, rules(withCapacity), annotate(pod, "a: sctp; b: sctp"))
	same(t, "after a webhook has changed the pool", resources.Requested(pod), resources.Counts{"sctp.hostports.dev/default": 2})
	same(t, "a copy, once capacity is off", resources.Requested(admit(t, rules(), pod)), nil)
}

// The API server calls again if a later webhook has changed the pod.
func TestAfterALaterWebhook(t *testing.T) {
	const requests = "web: tcp,replaces=http,env=PORT; hostports.dev/render: conf; env.hostports.dev/URL: :$(HOSTPORT_WEB)"
	admitted := admit(t, rules(), newPod(t, requests, onHost+`volumes: [{name: conf, configMap: {name: conf}}], containers: [{name: c,
		ports: [{name: http, containerPort: 80}], livenessProbe: {tcpSocket: {port: http}}, volumeMounts: [{name: conf, mountPath: /conf}]}]`))
	const variables = "WEB ADDRESSES PORT<port.hostports.dev/web URL=:$(HOSTPORT_WEB) HOSTPORTS_POD_IP="

	t.Run("a sidecar, ahead of the helpers", func(t *testing.T) {
		pod := admitted.DeepCopy()
		pod.Spec.InitContainers = slices.Insert(pod.Spec.InitContainers, 0, parse[v1.Container](t, `name: side, restartPolicy: Always,
			startupProbe: {tcpSocket: {port: http}}, volumeMounts: [{name: conf, mountPath: /conf}]`))
		admit(t, rules(), pod)
		same(t, "the init containers", namesOf(pod.Spec.InitContainers), []string{"hostports-probe", "hostports-render", "side"})
		same(t, "its variables", variablesOf(pod.Spec.InitContainers[2]), variables)
		same(t, "its mounts", mountsOf(pod.Spec.InitContainers[2]), "hostports-rendered-conf:/conf:ro hostports-probe:/hostports:ro")
		same(t, "the volumes", pod.Spec.Volumes, admitted.Spec.Volumes)
	})
	t.Run("an init container that needs no helper stays first", func(t *testing.T) {
		pod := admitted.DeepCopy()
		pod.Spec.InitContainers = slices.Insert(pod.Spec.InitContainers, 0, v1.Container{Name: "mesh"})
		same(t, "the first", admit(t, rules(), pod).Spec.InitContainers[0].Name, "mesh")
	})
	t.Run("a variable that would undo env", func(t *testing.T) {
		pod := admitted.DeepCopy()
		pod.Spec.Containers[0].Env = append(pod.Spec.Containers[0].Env, v1.EnvVar{Name: "PORT", Value: "1"})
		same(t, "the pod", admit(t, rules(), pod), admitted)
	})
	t.Run("a request and its port", func(t *testing.T) {
		pod := annotate(admitted.DeepCopy(), "admin: tcp,replaces=81,file=conf/a")
		pod.Spec.Containers[0].Ports = []v1.ContainerPort{{ContainerPort: 81, HostPort: 81}}
		admit(t, rules(), pod)
		same(t, "the note", pod.Annotations[podports.ReplacedKey], "http:80/TCP,:81/TCP")
		same(t, "the variables", variablesOf(pod.Spec.Containers[0]), "ADMIN "+variables)
		same(t, "the renderer", pod.Spec.InitContainers[0].Command, []string{"/probe", "render", "--expand=conf", "--replace=admin:81:1:conf/a"})
	})
}

// A pod's spec cannot change, so a file that admission has overruled cannot be applied twice.
func TestPodThatCannotBeAppliedAgain(t *testing.T) {
	const forbidden = "a second time will be forbidden"
	for name, c := range map[string]struct{ request, spec, applied, managed, want string }{
		"default-scheduler": {"udp", "", `{"schedulerName":"default-scheduler"}`, `{"f:spec":{"f:schedulerName":{}}}`, forbidden},
		"no scheduler":      {"udp", "", "{}", "{}", ""},
		"our scheduler":     {"udp", "schedulerName: " + ours + ", ", `{"schedulerName":"` + ours + `"}`, `{"f:spec":{"f:schedulerName":{}}}`, ""},
		"a variable":        {"udp,env=A", "", "{}", "{}", forbidden},
		"a gate":            {"udp", "readinessGates: [{conditionType: example.com/x}], ", "{}", "{}", forbidden},
	} {
		t.Run(name, func(t *testing.T) {
			created := newPod(t, "game: "+c.request, c.spec+"containers: [{name: c, env: [{name: A, value: '1'}]}]")
			onClient, onServer := created.DeepCopy(), created.DeepCopy()
			onClient.Annotations[v1.LastAppliedConfigAnnotation] = c.applied
			onServer.ManagedFields = []metav1.ManagedFieldsEntry{{Operation: metav1.ManagedFieldsOperationApply, FieldsV1: metav1.NewFieldsV1(c.managed)}}
			admit(t, rules(), created)
			for _, pod := range []*v1.Pod{onClient, onServer} {
				warnings, err := try(t, rules(), pod)
				wantError(t, err, "")
				wantWarning(t, warnings, c.want)
				same(t, "the mark", metav1.HasAnnotation(pod.ObjectMeta, admission.RewrittenKey), c.want != "")
			}
		})
	}
}
