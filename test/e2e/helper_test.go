//go:build e2e

package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/test/testenv"
)

func httpProbe(port string) *v1.Probe {
	return &v1.Probe{ProbeHandler: v1.ProbeHandler{HTTPGet: &v1.HTTPGetAction{Port: intstr.FromString(port), Path: "/$(POD_NAME) ;"}}, PeriodSeconds: 1, TimeoutSeconds: 3}
}

// The test server's image has nothing but the server.
func TestProbesAndHooks(t *testing.T) {
	ns := namespace(t)
	probed := func(name string, onHost bool) *v1.Pod {
		pod := server(ns, name, onHost, "", "web: tcp")
		c := &pod.Spec.Containers[0]
		c.Env = append(c.Env, v1.EnvVar{Name: "HTTP_PORT", Value: "$(HOSTPORT_WEB)"})
		c.StartupProbe = &v1.Probe{ProbeHandler: v1.ProbeHandler{TCPSocket: &v1.TCPSocketAction{Port: intstr.FromString("web")}}, PeriodSeconds: 1, TimeoutSeconds: 3, FailureThreshold: 60}
		c.LivenessProbe, c.ReadinessProbe = httpProbe("web"), httpProbe("web")
		c.Lifecycle = &v1.Lifecycle{PreStop: &v1.LifecycleHandler{HTTPGet: &v1.HTTPGetAction{Port: intstr.FromString("web"), Path: "/goodbye"}}}
		c.SecurityContext = &v1.SecurityContext{RunAsUser: new(int64(1234)), ReadOnlyRootFilesystem: new(true)}
		return pod
	}

	// The Job's own container starts only once its sidecar has passed a startup probe.
	job := probed("job", podNetwork)
	job.Spec.InitContainers, job.Spec.RestartPolicy = job.Spec.Containers, v1.RestartPolicyNever
	job.Spec.InitContainers[0].RestartPolicy = new(v1.ContainerRestartPolicyAlways)
	job.Spec.Containers = []v1.Container{{Name: "work", Image: job.Spec.InitContainers[0].Image, ImagePullPolicy: v1.PullIfNotPresent,
		Command: []string{"/hostports/probe", "http", "--port=web", "--timeout=10s"}, ReadinessProbe: httpProbe("web")}}
	_, err := cluster.Client.BatchV1().Jobs(ns).Create(t.Context(), &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: "job"}, Spec: batchv1.JobSpec{
		BackoffLimit: new(int32(0)), Template: v1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Annotations: job.Annotations}, Spec: job.Spec},
	}}, metav1.CreateOptions{})
	testenv.Must(t, err)

	pods := start(t, probed("on-host", hostNetwork), probed("on-pods", podNetwork))
	for _, pod := range pods {
		_, err := get(nodeOf(pod).endpoints(portOf(t, pod, "web"))[0] + "/hang")
		testenv.Must(t, err)
	}
	for _, pod := range pods {
		pod = cluster.Await(t, pod, func(pod *v1.Pod) error {
			if pod.Status.ContainerStatuses[0].RestartCount == 0 {
				return fmt.Errorf("pod %s has not been restarted", pod.Name)
			}
			return isReady(pod)
		})
		if last := pod.Status.ContainerStatuses[0].LastTerminationState.Terminated; last == nil || last.Message != "goodbye" {
			t.Errorf("the preStop hook did not reach pod %s: %+v", pod.Name, last)
		}
	}
	testenv.Eventually(t, func() error {
		job, err := cluster.Client.BatchV1().Jobs(ns).Get(t.Context(), "job", metav1.GetOptions{})
		if err == nil && job.Status.Succeeded == 0 {
			return fmt.Errorf("the Job has %+v", job.Status)
		}
		return err
	})
}

// configured returns a pod that meets the restricted level, and has a rendered ConfigMap and Secret of its own name under /config.
func configured(t *testing.T, namespace, name, text string) *v1.Pod {
	t.Helper()
	api, meta := cluster.Client.CoreV1(), metav1.ObjectMeta{Name: name}
	_, err := api.ConfigMaps(namespace).Create(t.Context(), &v1.ConfigMap{ObjectMeta: meta, Data: map[string]string{"file": "port $(HOSTPORT_WEB)"}}, metav1.CreateOptions{})
	testenv.Must(t, err)
	_, err = api.Secrets(namespace).Create(t.Context(), &v1.Secret{ObjectMeta: meta, Data: map[string][]byte{"file": []byte(text)}}, metav1.CreateOptions{})
	testenv.Must(t, err)

	pod := server(namespace, name, podNetwork, "", "web: tcp")
	pod.Annotations[podports.RenderKey] = "plain,secret"
	pod.Spec.SecurityContext = &v1.PodSecurityContext{RunAsNonRoot: new(true), SeccompProfile: &v1.SeccompProfile{Type: v1.SeccompProfileTypeRuntimeDefault}}
	pod.Spec.Volumes = []v1.Volume{
		{Name: "plain", VolumeSource: v1.VolumeSource{ConfigMap: &v1.ConfigMapVolumeSource{LocalObjectReference: v1.LocalObjectReference{Name: name}}}},
		{Name: "secret", VolumeSource: v1.VolumeSource{Secret: &v1.SecretVolumeSource{SecretName: name, DefaultMode: new(int32(0o440))}}},
	}
	pod.Spec.SecurityContext.FSGroup = new(int64(2000))
	c := &pod.Spec.Containers[0]
	c.Env, c.ReadinessProbe = append(c.Env, v1.EnvVar{Name: "HTTP_PORT", Value: "$(HOSTPORT_WEB)"}), httpProbe("web")
	c.VolumeMounts = []v1.VolumeMount{{Name: "plain", MountPath: "/config/plain"}, {Name: "secret", MountPath: "/config/secret"}}
	c.SecurityContext = &v1.SecurityContext{
		RunAsUser: new(int64(1234)), ReadOnlyRootFilesystem: new(true), AllowPrivilegeEscalation: new(false), Capabilities: &v1.Capabilities{Drop: []v1.Capability{"ALL"}},
	}
	return pod
}

func TestRenderingUnderRestricted(t *testing.T) {
	const secret = "\ufeffpassword=swordfish\r\nport=$(HOSTPORT_WEB) $HOME $(OTHER)\r\n"
	ns := namespace(t)
	_, err := cluster.Client.CoreV1().Namespaces().Patch(t.Context(), ns, types.MergePatchType,
		[]byte(`{"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}`), metav1.PatchOptions{})
	testenv.Must(t, err)
	mistaken := cluster.Create(t, configured(t, ns, "mistaken", "password=swordfish port=$(HOSTPORT_WWW)"))
	pod := start(t, configured(t, ns, "right", secret))[0]
	port := portOf(t, pod, "web")
	fetch := func(path string) string {
		body, err := get(nodeOf(pod).endpoints(port)[0] + path)
		testenv.Must(t, err)
		return body
	}
	for volume, text := range map[string]string{"plain": "port $(HOSTPORT_WEB)", "secret": secret} {
		if got, want := fetch("/config/"+volume+"/file"), strings.ReplaceAll(text, "$(HOSTPORT_WEB)", strconv.Itoa(port)); got != want {
			t.Errorf("the volume %s has %q, want %q", volume, got, want)
		}
	}
	// A node's disk may itself be a tmpfs, so the mount must be the root of one.
	if mounts := fetch("/mounts"); !regexp.MustCompile(`(?m)^\d+ \d+ \S+ / /config/secret .* - tmpfs `).MatchString(mounts) {
		t.Errorf("the Secret's copy has no tmpfs of its own:\n%s", mounts)
	}

	cluster.Await(t, mistaken, func(pod *v1.Pod) error {
		status, err := json.Marshal(pod.Status)
		testenv.Must(t, err)
		if bytes.Contains(status, []byte("swordfish")) || pod.Status.Phase != v1.PodPending {
			t.Fatalf("the pod has started, or shows its Secret: %s", status)
		}
		if !bytes.Contains(status, []byte("none of the pod's variables")) {
			return fmt.Errorf("the pod does not give the cause: %s", status)
		}
		return nil
	})
}
