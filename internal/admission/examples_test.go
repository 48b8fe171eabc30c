package admission_test

import (
	"io/fs"
	"strings"
	"testing"

	"hostports.dev/scheduler/examples"
	"hostports.dev/scheduler/internal/admission"
	"hostports.dev/scheduler/internal/ports/podports"
)

func TestExamples(t *testing.T) {
	// Once its pod is bound, each example's files and variables have these lines.
	told := map[string][]string{
		"coturn.yaml":        {"listening-port=21000", "min-port=20000", "max-port=20099", "external-ip=192.0.2.1"},
		"redis-cluster.yaml": {"port 21000", "cluster-port 20000", "cluster-announce-ip 192.0.2.1"},
		"training-job.yaml":  {"MASTER_PORT=20000"},
		"mpi-job.yaml":       {"Port 20000"},
		"nginx.yaml":         {"    listen 20000;"},
		"livekit.yaml":       {"LIVEKIT_PORT=20000", "LIVEKIT_RTC_PORT_RANGE_START=21000", "LIVEKIT_RTC_PORT_RANGE_END=21199", "LIVEKIT_RTC_TCP_PORT=22000", "NODE_IP=192.0.2.1"},
	}
	files, err := fs.Glob(examples.Files, "*.yaml")
	wantError(t, err, "")
	for _, file := range files {
		t.Run(file, func(t *testing.T) {
			data, err := examples.Files.ReadFile(file)
			wantError(t, err, "")
			m := decode(t, string(data))
			r := rules(withPools(pool("default", "20000-29999"), &m.pool))
			r.Namespace = &m.namespace
			warnings, err := r.AdmitWorkload(admission.Workload{Kind: m.Kind, Indexes: m.Indexes, Outer: m.Outer, Pod: m.Pod.DeepCopy()})
			wantError(t, err, "")
			wantWarning(t, warnings, "")

			first, _ := m.Member(0)
			pod := bind(t, admit(t, r, first))
			same(t, "the fixed ports", len(podports.Static(pod)), 0)
			for _, port := range published(t, &m.service, pod) {
				same(t, "the Service leads to an assigned port", port >= 20000, true)
			}
			text := "\n"
			for name, value := range environment(pod, pod.Spec.Containers[0]) {
				text += name + "=" + value + "\n"
			}
			if len(pod.Spec.InitContainers) > 0 && pod.Spec.InitContainers[0].Name == podports.RenderContainer {
				for _, content := range rendered(t, pod, "config", m.configMap.Data) {
					text += content + "\n"
				}
			}
			for _, line := range told[file] {
				if !strings.Contains(text, "\n"+line+"\n") {
					t.Errorf("%q is missing from:%s", line, text)
				}
			}
			delete(told, file)
		})
	}
	same(t, "examples that are missing", len(told), 0)
}
