package admission_test

import (
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/kubernetes/pkg/apis/core/v1/helper/qos"
	"k8s.io/kubernetes/third_party/forked/golang/expansion"
)

// handlersOf describes each probe and hook as the kubelet would carry it out. It expands variables only in probes.
func handlersOf(pod *v1.Pod) (all []string) {
	add := func(h v1.ProbeHandler, expand bool) {
		switch {
		case h.Exec != nil && expand:
			all = append(all, expansion.Expand(strings.Join(h.Exec.Command, "|"), func(string) string { return "expanded" }))
		case h.Exec != nil:
			all = append(all, strings.Join(h.Exec.Command, "|"))
		case h.HTTPGet != nil:
			all = append(all, "GET "+h.HTTPGet.Port.String())
		case h.TCPSocket != nil:
			all = append(all, "TCP "+h.TCPSocket.Port.String())
		}
	}
	for _, c := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
		for _, probe := range []*v1.Probe{c.StartupProbe, c.LivenessProbe, c.ReadinessProbe} {
			if probe != nil {
				add(probe.ProbeHandler, true)
			}
		}
		if c.Lifecycle != nil {
			for _, hook := range []*v1.LifecycleHandler{c.Lifecycle.PostStart, c.Lifecycle.PreStop} {
				if hook != nil {
					add(v1.ProbeHandler{Exec: hook.Exec, HTTPGet: hook.HTTPGet}, false)
				}
			}
		}
	}
	return all
}

func mountsOf(c v1.Container) string {
	var all []string
	for _, mount := range c.VolumeMounts {
		text := mount.Name + ":" + mount.MountPath
		if mount.SubPath != "" {
			text += ":" + mount.SubPath
		}
		if mount.ReadOnly {
			text += ":ro"
		}
		all = append(all, text)
	}
	return strings.Join(all, " ")
}

func TestProbesAndHooksFollow(t *testing.T) {
	const run = "/hostports/probe|"
	for name, c := range map[string]struct {
		requests, spec string
		want           []string
		// helped has the containers that mount the helper.
		helped []string
	}{
		"a container port needs no helper": {
			"web: 8080/tcp; admin: adm/tcp; own: 9/tcp", `containers: [{name: c, ports: [{name: adm, containerPort: 81}, {name: own, containerPort: 82}],
				startupProbe: {tcpSocket: {port: admin}}, livenessProbe: {httpGet: {port: web}}, readinessProbe: {httpGet: {port: own}}, lifecycle: {preStop: {httpGet: {port: web}}}}]`,
			[]string{"TCP 81", "GET 8080", "GET own", "GET 8080"}, nil,
		},
		"every kind": {
			"web: tcp; metrics: tcp,replaces=9100", onHost + `containers: [{name: c, ports: [{name: http, containerPort: 9100}],
				startupProbe: {tcpSocket: {port: http}},
				livenessProbe: {timeoutSeconds: 3, httpGet: {port: web, scheme: HTTPS, host: "::1", path: "/a b?$(A)$$", httpHeaders: [{name: X-A, value: "$(A): --b"}]}},
				readinessProbe: {grpc: {port: 9100, service: s, mode: TLS}},
				lifecycle: {postStart: {httpGet: {port: 9100}}, preStop: {httpGet: {port: web, path: "/$(A)$$"}}}},
				{name: other, readinessProbe: {tcpSocket: {host: db, port: 22}}}],
				initContainers: [{name: side, restartPolicy: Always, readinessProbe: {httpGet: {port: 9100, protocol: HTTP2}}}]`,
			[]string{
				run + "tcp|--port=metrics|--timeout=1s",
				run + "http|--port=web|--timeout=3s|--host=::1|--scheme=HTTPS|--path=/a b?$(A)$$|--header=X-A:$(A): --b",
				run + "grpc|--port=metrics|--timeout=1s|--service=s|--scheme=HTTPS",
				run + "hook|--port=metrics",
				run + "hook|--port=web|--path=/$(A)$$",
				"TCP 22",
				run + "http|--port=metrics|--timeout=1s|--protocol=HTTP2",
			}, []string{"c", "side"},
		},
		"a port's name belongs to its container": {
			"web: tcp,replaces=80,listen=assigned; other: tcp,replaces=83,listen=assigned", `containers: [
				{name: a, ports: [{name: http, containerPort: 80}], livenessProbe: {tcpSocket: {port: http}}},
				{name: b, ports: [{name: http, containerPort: 82}], livenessProbe: {tcpSocket: {port: http}}},
				{name: c, ports: [{name: http, containerPort: 83}], livenessProbe: {tcpSocket: {port: http}}}]`,
			[]string{run + "tcp|--port=web|--timeout=1s", "TCP http", run + "tcp|--port=other|--timeout=1s"}, []string{"a", "c"},
		},
		"another host keeps its port": {
			"db: tcp,replaces=6379", onHost + `containers: [{name: c, ports: [{name: redis, containerPort: 6379}], startupProbe: {tcpSocket: {host: primary, port: 6379}},
				livenessProbe: {tcpSocket: {host: 0.0.0.0, port: 6379}}, readinessProbe: {tcpSocket: {host: peer, port: db}}, lifecycle: {preStop: {httpGet: {host: primary, port: redis}}}}]`,
			[]string{"TCP 6379", run + "tcp|--port=db|--timeout=1s|--host=0.0.0.0", run + "tcp|--port=db|--timeout=1s|--host=peer", "GET 6379"}, []string{"c"},
		},
		"a later port of a block": {
			"pair: tcp,count=2,replaces=80", onHost + "containers: [{name: c, livenessProbe: {tcpSocket: {port: 81}}}]",
			[]string{run + "tcp|--port=pair|--timeout=1s|--offset=1"}, []string{"c"},
		},
		"the number stays on the pod network": {
			"web: tcp,replaces=80", "containers: [{name: c, ports: [{containerPort: 80}], livenessProbe: {tcpSocket: {port: 80}}}]",
			[]string{"TCP 80"}, nil,
		},
		"a port that an earlier call has removed": {
			"web: tcp,replaces=http; hostports.dev/replaced: http:80/TCP", onHost + "containers: [{name: c, livenessProbe: {grpc: {port: 80}}}]",
			[]string{run + "grpc|--port=web|--timeout=1s"}, []string{"c"},
		},
		"the author's own commands": {
			"api: tcp; my-web: 80/tcp", `containers: [{name: a, livenessProbe: {exec: {command: [/hostports/probe, grpc, --port=api]}}},
				{name: b, lifecycle: {preStop: {exec: {command: [/hostports/probe, http, --port, MY_WEB]}}}}]`,
			[]string{run + "grpc|--port=api", run + "http|--port|MY_WEB|--number=80"}, []string{"a", "b"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			pod := admit(t, rules(), newPod(t, c.requests, c.spec))
			same(t, "the probes and hooks", handlersOf(pod), c.want)
			helped := slices.DeleteFunc(slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers), func(c v1.Container) bool {
				return mountsOf(c) != "hostports-probe:/hostports:ro" || !strings.HasSuffix(variablesOf(c), " HOSTPORTS_POD_IP=")
			})
			same(t, "the containers with the helper", namesOf(helped), c.helped)
			same(t, "the installer is first", slices.Index(namesOf(pod.Spec.InitContainers), "hostports-probe") == 0, c.helped != nil)
		})
	}
}

func TestHelpersCostThePodNothing(t *testing.T) {
	for _, resources := range []string{"{}", "{requests: {cpu: 10m}}", "{requests: {cpu: 1, memory: 64Mi}, limits: {cpu: 1, memory: 64Mi, example.com/gpu: 1}}"} {
		before := newPod(t, "web: tcp; hostports.dev/render: conf; cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: own", `volumes: [{name: conf, configMap: {}}],
			containers: [{name: c, resources: `+resources+`, livenessProbe: {httpGet: {port: web}}, volumeMounts: [{name: conf, mountPath: /conf}]}]`)
		after := admit(t, rules(), before.DeepCopy())
		usage := func(pod *v1.Pod) []any {
			return []any{resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}), resourcehelper.PodLimits(pod, resourcehelper.PodResourcesOptions{}), qos.ComputePodQOS(pod)}
		}
		same(t, "the share of a quota, and the QoS class", usage(after), usage(before))
		same(t, "the volumes that an autoscaler may drop", after.Annotations["cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"], "own,hostports-probe,hostports-rendered-conf")
		same(t, "the volumes that a backup leaves out", after.Annotations["backup.velero.io/backup-volumes-excludes"], "hostports-probe,hostports-rendered-conf")
		same(t, "the helpers", namesOf(after.Spec.InitContainers), []string{"hostports-render", "hostports-probe"})
		for _, helper := range after.Spec.InitContainers {
			same(t, "the image", helper.Image, "helper")
			same(t, "the termination message", helper.TerminationMessagePolicy, v1.TerminationMessageFallbackToLogsOnError)
			// This is what the restricted Pod Security level asks for, with no user for OpenShift to refuse.
			same(t, "the security context", *helper.SecurityContext, parse[v1.SecurityContext](t,
				"runAsNonRoot: true, allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}"))
		}
	}
}
