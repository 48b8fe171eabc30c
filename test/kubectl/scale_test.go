//go:build perf && linux

package kubectl

import (
	"bytes"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"

	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/test/testenv"
)

const (
	manyNodes   = 5000
	manyPods    = 150_000
	memoryLimit = 300 << 20
)

// TestMemoryAtScale runs the plugin against a server that generates its pages.
// Every pod holds two ports, and is about 5 KB.
func TestMemoryAtScale(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(servePage))
	defer server.Close()
	w := world{t, "games-0"}
	const pool = " --pool default=20000-29999"
	for _, c := range []struct {
		line  string
		lines int
	}{
		{"list -A", 1 + 2*manyPods},
		{"list -A -o json", 4 + (15+16)*manyPods},
		{"endpoints -A --wait", 1 + 2*5*manyPods},
		{"nodes" + pool, 1 + manyNodes},
		{"explain -f " + w.file("pod.yaml", podManifest("udp,count=100")) + pool, 4 + manyNodes},
	} {
		cmd := exec.Command(testenv.Program(t, "kubectl-hostports")[0], strings.Fields(c.line+" --server "+server.URL)...)
		var lines lineCounter
		var errOut strings.Builder
		cmd.Env, cmd.Stdout, cmd.Stderr = []string{"HOME=" + t.TempDir()}, &lines, &errOut
		if err := cmd.Run(); err != nil || int(lines) != c.lines {
			t.Errorf("%s: %v, with %d lines for %d\n%s", c.line, err, lines, c.lines, &errOut)
		}
		peak := cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss << 10
		t.Logf("%3d MiB, %s of CPU: %s", peak>>20, (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Round(time.Second/10), c.line)
		if peak > memoryLimit {
			t.Errorf("%s is over the limit of %d MiB", c.line, memoryLimit>>20)
		}
	}
}

type lineCounter int

func (c *lineCounter) Write(p []byte) (int, error) {
	*c += lineCounter(bytes.Count(p, []byte("\n")))
	return len(p), nil
}

func servePage(w http.ResponseWriter, r *http.Request) {
	var object runtime.Object
	switch r.URL.Path {
	case "/api/v1/pods":
		list := &v1.PodList{}
		list.Items, list.ListMeta = page(r, manyPods, generatedPod)
		object = list
	case "/api/v1/nodes":
		list := &v1.NodeList{}
		list.Items, list.ListMeta = page(r, manyNodes, generatedNode)
		object = list
	case "/apis/apps/v1/deployments":
		w.Header().Set("Content-Type", runtime.ContentTypeJSON)
		_, _ = w.Write([]byte("{}")) // if this fails, so does the plugin
		return
	default:
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", runtime.ContentTypeProtobuf)
	// If this fails, so does the plugin.
	_ = scheme.Codecs.EncoderForVersion(protobuf.NewSerializer(scheme.Scheme, scheme.Scheme), v1.SchemeGroupVersion).Encode(object, w)
}

func page[T any](r *http.Request, total int, generate func(int) *T) (items []T, meta metav1.ListMeta) {
	from, _ := strconv.Atoi(r.FormValue("continue"))
	limit, _ := strconv.Atoi(r.FormValue("limit"))
	if meta.ResourceVersion = "1"; limit > 0 && from+limit < total {
		total, meta.Continue = from+limit, strconv.Itoa(from+limit)
	}
	for i := from; i < total; i++ {
		items = append(items, *generate(i))
	}
	return items, meta
}

var managedFields = []metav1.ManagedFieldsEntry{{Manager: "kubelet", FieldsV1: metav1.NewFieldsV1(`{"f:` + strings.Repeat("x", 3500) + `":{}}`)}}

func generatedName(node int) string {
	return fmt.Sprintf("ip-10-0-%d-%d.example.internal", node/250, node%250)
}

func generatedNode(i int) *v1.Node {
	node := testenv.Node(generatedName(i))
	node.ManagedFields = managedFields
	for j := range 20 {
		node.Labels[fmt.Sprint("example.com/a-label-of-the-cloud-", j)] = "its-usual-value"
		node.Status.Images = append(node.Status.Images, v1.ContainerImage{Names: []string{strings.Repeat("i", 120), strings.Repeat("i", 60)}})
	}
	node.Status.Addresses = []v1.NodeAddress{
		{Type: v1.NodeExternalIP, Address: fmt.Sprintf("198.18.%d.%d", i/250, i%250)}, {Type: v1.NodeExternalIP, Address: fmt.Sprintf("2001:db8::%x", i+1)},
		{Type: v1.NodeInternalIP, Address: fmt.Sprintf("10.0.%d.%d", i/250, i%250)}, {Type: v1.NodeHostName, Address: node.Name},
	}
	return node
}

func generatedPod(i int) *v1.Pod {
	node, port := i%manyNodes, 20000+i/manyNodes*7
	pod := testenv.Pod(fmt.Sprint("games-", i/1000), fmt.Sprintf("game-server-7d9f8b6c5d-%06d", i), "game: udp", "query: tcp+udp")
	pod.UID, pod.ManagedFields = types.UID(fmt.Sprintf("%036d", i)), managedFields
	pod.Spec.NodeName, pod.Spec.HostNetwork = generatedName(node), false
	for j := range 10 {
		pod.Spec.Containers[0].Env = append(pod.Spec.Containers[0].Env, v1.EnvVar{Name: fmt.Sprint("SETTING_", j), Value: "a-value-of-ordinary-length"})
	}
	address := fmt.Sprintf("198.18.%d.%d", node/250, node%250)
	requests, _ := podports.Requests(pod)
	written, _ := podports.BindingAnnotations(pod, pod.Spec.NodeName, podports.Addresses{Preferred: address, IPv4: address}, requests,
		[]podports.Assigned{requests[0].Assign(port), requests[1].Assign(port + 1)})
	maps.Copy(pod.Annotations, written)
	pod.Status.HostIPs = []v1.HostIP{{IP: fmt.Sprintf("10.0.%d.%d", node/250, node%250)}}
	pod.Status.PodIPs = []v1.PodIP{{IP: fmt.Sprintf("10.%d.%d.%d", 100+i>>16, i>>8&255, i&255)}}
	ready(&pod.Status)
	return pod
}
