package admission_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hostports.dev/scheduler/internal/ports/podports"
)

// large has pods that grow in one direction each, with the size that the benchmark gives them.
var large = map[string]struct {
	size int
	pod  func(t testing.TB, n int) *v1.Pod
}{
	"annotations": {16000, func(t testing.TB, n int) *v1.Pod { return newPod(t, repeat(n, "a.b/%d: ;"), plain) }},
	"annotations and a request": {16000, func(t testing.TB, n int) *v1.Pod {
		return newPod(t, repeat(n, "a.b/%d: ;")+"web: 80/tcp", plain)
	}},
	"containers": {1000, func(t testing.TB, n int) *v1.Pod {
		return newPod(t, "web: tcp,replaces=1000,count=1000; hostports.dev/render: v", onHost+"volumes: [{name: v, configMap: {}}], containers: ["+
			repeat(n, "{name: c, ports: [{name: http, containerPort: 1%03d}], livenessProbe: {httpGet: {port: http}}, volumeMounts: [{name: v, mountPath: /v}]},")+"]")
	}},
	"variables": {16000, func(t testing.TB, n int) *v1.Pod {
		return newPod(t, "web: tcp,env=PORT; env.hostports.dev/URL: $(HOSTPORT_WEB)", "containers: [{name: c, env: ["+repeat(n, "{name: HOSTPORT_%d},")+"]}]")
	}},
	"mounts": {4000, func(t testing.TB, n int) *v1.Pod {
		return newPod(t, "web: tcp; hostports.dev/render: v", "volumes: [{name: v, configMap: {}}], containers: [{name: c, volumeMounts: ["+repeat(n, "{name: v, mountPath: /%d},")+"]}]")
	}},
}

// Memory stands in for time, which a test cannot rely on. BenchmarkLargePods has the times.
func TestCostGrowsWithThePod(t *testing.T) {
	allocated := func(pod *v1.Pod) float64 {
		var before, after runtime.MemStats
		r := rules(withCapacity)
		runtime.ReadMemStats(&before)
		_, err := r.AdmitPod(pod)
		runtime.ReadMemStats(&after)
		wantError(t, err, "")
		return float64(after.TotalAlloc - before.TotalAlloc)
	}
	const slack = 256 << 10 // for the caches of the regular expressions
	for name, c := range large {
		if small, big := allocated(c.pod(t, c.size/10)), allocated(c.pod(t, c.size)); big > 20*small+slack {
			t.Errorf("ten times the %s take %.0f times the memory", name, big/small)
		}
	}
}

func BenchmarkLargePods(b *testing.B) {
	for name, c := range large {
		for _, size := range []int{c.size / 10, c.size} {
			b.Run(fmt.Sprint(name, "/", size), func(b *testing.B) {
				r, pod := rules(), c.pod(b, size)
				for b.Loop() {
					if _, err := r.AdmitPod(pod.DeepCopy()); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}

// Whatever the annotations say, a pod is refused or passes the checks of try.
func FuzzAdmitPod(f *testing.F) {
	for _, seed := range [][4]string{
		{"tcp,replaces=http,file=conf/a+keys/b,listen=assigned", "udp,replaces=53,count=2,env=PORT", "conf, keys", "$(HOSTPORT_A):$$(HOSTPORT_LAST_B)"},
		{"http/tcp", "tcp,replaces=83,listen=assigned", "conf", "$(HOSTPORT_ADDRESS)"},
		{"tcp+udp,replaces=dns", "tcp,replaces=side,env=TEXT", "", "$"},
	} {
		f.Add(seed[0], seed[1], seed[2], seed[3], true)
		f.Add(seed[0], seed[1], seed[2], seed[3], false)
	}
	const spec = `volumes: [{name: conf, configMap: {}}, {name: keys, secret: {defaultMode: 0400}}],
		containers: [{name: c, env: [{name: PORT, value: "53"}, {name: HOSTPORT_B, value: "1"}], volumeMounts: [{name: conf, mountPath: /conf}, {name: keys, mountPath: /conf/keys}],
			ports: [{name: http, containerPort: 80, hostPort: 80}, {name: dns, containerPort: 53, protocol: UDP}, {name: dns-tcp, containerPort: 53}, {containerPort: 65535}],
			livenessProbe: {httpGet: {port: http}}, lifecycle: {preStop: {httpGet: {port: 81}}}}],
		initContainers: [{name: side, restartPolicy: Always, ports: [{name: side, containerPort: 82}, {name: http, containerPort: 83}], startupProbe: {tcpSocket: {port: dns-tcp}}}]`
	pods, r := map[bool]*v1.Pod{true: newPod(f, "", onHost+spec), false: newPod(f, "", spec)}, rules(withCapacity)
	f.Fuzz(func(t *testing.T, a, b, render, text string, hostNetwork bool) {
		pod := pods[hostNetwork].DeepCopy()
		pod.Annotations = map[string]string{podports.RequestPrefix + "a": a, podports.RequestPrefix + "b": b, podports.EnvPrefix + "T": text}
		if render != "" {
			pod.Annotations[podports.RenderKey] = render
		}
		if _, err := try(t, r, pod); err != nil {
			return
		}
		// The kubelet must expand our variables in the text, and nothing else.
		values := environment(bind(t, pod), pod.Spec.Containers[0])
		var pairs []string
		for name, value := range values {
			if strings.HasPrefix(name, podports.VariablePrefix) {
				pairs = append(pairs, "$("+name+")", value)
			}
		}
		same(t, "the variable", values["T"], strings.NewReplacer(pairs...).Replace(strings.TrimSpace(text)))
	})
}

// The same holds whatever a pod's keys, labels and owner are.
func FuzzAdmitKeys(f *testing.F) {
	f.Add("request.hostports.dev/a", "tcp,group=run,leader=role:first", "run", "7", "Job")
	f.Add("Requests.HostPort.dev/a", "udp", "hostports.dev/selector", "", "")
	f.Add("request.hostports.dev/b", "tcp,group,leader", "statefulset.kubernetes.io/pod-name", "db-0", "")
	template, r := newPod(f, "", onHost+"containers: [{name: c}]"), rules(withCapacity)
	f.Fuzz(func(t *testing.T, key, value, label, labelValue, owner string) {
		pod := template.DeepCopy()
		pod.Annotations, pod.Labels = map[string]string{key: value}, map[string]string{"apps.kubernetes.io/pod-index": "1", label: labelValue}
		if owner != "" {
			pod.OwnerReferences = []metav1.OwnerReference{{Kind: owner, Name: "owner", UID: "uid", Controller: new(true)}}
		}
		_, _ = try(t, r, pod)
	})
}
