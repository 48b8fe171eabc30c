package install

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	kubecontainer "k8s.io/kubernetes/pkg/kubelet/container"
)

// probesOf describes each probe as the kubelet would carry it out.
func probesOf(pod *v1.Pod) (all []string) {
	for _, c := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
		for _, probe := range []*v1.Probe{c.StartupProbe, c.LivenessProbe, c.ReadinessProbe} {
			switch {
			case probe == nil:
			case probe.Exec != nil:
				all = append(all, strings.Join(kubecontainer.ExpandContainerCommandOnlyStatic(probe.Exec.Command, c.Env), "|"))
			case probe.HTTPGet != nil:
				all = append(all, "GET "+probe.HTTPGet.Port.String())
			case probe.TCPSocket != nil:
				all = append(all, "TCP "+probe.TCPSocket.Port.String())
			}
		}
	}
	return all
}

func TestProbeOfAContainerPortNeedsNoHelper(t *testing.T) {
	u, namespace := tenant(t)
	got := u.admit(t, podWith(t, namespace, "web: 8080/tcp;admin: adm/tcp;own: 9/tcp", `containers: [{name: c, image: i,
		ports: [{name: adm, containerPort: 81}, {name: own, containerPort: 82}],
		startupProbe: {tcpSocket: {port: admin}}, livenessProbe: {httpGet: {port: web}}, readinessProbe: {httpGet: {port: own}}}]`))
	if diff := cmp.Diff([]string{"TCP 81", "GET 8080", "GET own"}, probesOf(got)); diff != "" || len(got.Spec.InitContainers) > 0 {
		t.Errorf("probes (-want +got):\n%s\ninit containers: %v", diff, got.Spec.InitContainers)
	}
}

func TestProbeHelper(t *testing.T) {
	u, namespace := tenant(t)

	t.Run("every kind of probe follows its request", func(t *testing.T) {
		pod := podWith(t, namespace, "web: tcp;metrics: tcp,replaces=9100", `hostNetwork: true,
			containers: [{name: c, image: i, env: [{name: A, value: expanded}], ports: [{name: http, containerPort: 9100}],
				startupProbe: {tcpSocket: {port: http}},
				livenessProbe: {timeoutSeconds: 3, httpGet: {port: web, scheme: HTTPS, host: "::1", path: "/a b?$(A)$$", httpHeaders: [{name: X-A, value: "$(A): --b"}]}},
				readinessProbe: {grpc: {port: 9100, service: s}}},
				{name: other, image: i, ports: [{containerPort: 22}], readinessProbe: {tcpSocket: {port: 22}}}],
			initContainers: [{name: side, image: i, restartPolicy: Always, readinessProbe: {httpGet: {port: 9100}}}]`)
		got := u.admit(t, pod)
		want := []string{
			"/hostports/probe|tcp|--port=metrics|--timeout=1s",
			"/hostports/probe|http|--port=web|--timeout=3s|--host=::1|--scheme=HTTPS|--path=/a b?$(A)$$|--header=X-A:$(A): --b",
			"/hostports/probe|grpc|--port=metrics|--timeout=1s|--service=s",
			"TCP 22",
			"/hostports/probe|http|--port=metrics|--timeout=1s|--scheme=HTTP|--path=/",
		}
		if diff := cmp.Diff(want, probesOf(got)); diff != "" {
			t.Errorf("probes (-want +got):\n%s", diff)
		}
		helper, side := got.Spec.InitContainers[0], got.Spec.InitContainers[1]
		if !strings.HasPrefix(helper.Image, "localhost/hostport-agent:") || len(side.VolumeMounts) != 1 || len(got.Spec.Containers[1].VolumeMounts) != 0 {
			t.Errorf("the helper is not just where it is needed: %+v", got.Spec)
		}
	})

	t.Run("Pod Security, the QoS class and the share of a quota stay", func(t *testing.T) {
		restricted := shared.Namespace(t, map[string]string{"pod-security.kubernetes.io/enforce": "restricted"})
		for _, resources := range []string{"{}", "{requests: {cpu: 10m}}", "{limits: {cpu: 500m, memory: 64Mi, example.com/gpu: 1}}"} {
			spec := `securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}, containers: [{name: c, image: i, resources: ` + resources + `,
				securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}, livenessProbe: {httpGet: {port: web}}}]`
			with, without := u.admit(t, podWith(t, restricted, "web: tcp", spec)), u.admit(t, podWith(t, restricted, "", spec))
			usage := func(pod *v1.Pod) []v1.ResourceList {
				return []v1.ResourceList{resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}), resourcehelper.PodLimits(pod, resourcehelper.PodResourcesOptions{})}
			}
			if diff := cmp.Diff(usage(without), usage(with)); diff != "" || with.Status.QOSClass != without.Status.QOSClass || len(with.Spec.InitContainers) != 1 {
				t.Errorf("%s: the class is %s, want %s, with one init container:\n%s", resources, with.Status.QOSClass, without.Status.QOSClass, diff)
			}
		}
	})
}
