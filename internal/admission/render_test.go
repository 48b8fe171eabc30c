package admission_test

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"testing"
	"testing/fstest"

	v1 "k8s.io/api/core/v1"
	"k8s.io/kubernetes/third_party/forked/golang/expansion"
	"k8s.io/utils/ptr"

	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/probe"
)

func TestRenderedVolumesTakeTheOriginalsPlace(t *testing.T) {
	long := strings.Repeat("v", 63)
	pod := admit(t, rules(), newPod(t, "web: tcp,replaces=80,count=2,file=conf/a+keys/d/b; hostports.dev/render: conf,"+long, onHost+`
		volumes: [{name: conf, configMap: {}}, {name: keys, secret: {}}, {name: `+long+`, projected: {sources: [{configMap: {}}, {secret: {}}]}}, {name: other, configMap: {}}],
		initContainers: [{name: first, volumeMounts: [{name: conf, mountPath: /etc/a, subPath: a}, {name: other, mountPath: /etc/ab}]}],
		containers: [{name: c, volumeMounts: [{name: conf, mountPath: /conf/, readOnly: true}, {name: keys, mountPath: /conf/keys}, {name: `+long+`, mountPath: /long}]}]`))
	media, hashed := map[string]v1.StorageMedium{}, pod.Spec.Volumes[6].Name
	for _, volume := range pod.Spec.Volumes[4:] {
		media[volume.Name] = volume.EmptyDir.Medium
	}
	same(t, "the copies", media, map[string]v1.StorageMedium{"hostports-rendered-conf": "", "hostports-rendered-keys": "Memory", hashed: "Memory"})
	same(t, "a long name fits", len(hashed) <= 63, true)
	same(t, "the init containers", namesOf(pod.Spec.InitContainers), []string{"hostports-render", "first"})
	same(t, "a subPath", mountsOf(pod.Spec.InitContainers[1]), "hostports-rendered-conf:/etc/a:a:ro other:/etc/ab")
	same(t, "a mount with another inside", mountsOf(pod.Spec.Containers[0]), "hostports-rendered-conf:/conf/ hostports-rendered-keys:/conf/keys:ro "+hashed+":/long:ro")
	same(t, "the renderer's mounts", mountsOf(pod.Spec.InitContainers[0]),
		fmt.Sprintf("conf:/in/conf:ro hostports-rendered-conf:/out/conf keys:/in/keys:ro hostports-rendered-keys:/out/keys %s:/in/%[1]s:ro %s:/out/%[1]s", long, hashed))
	same(t, "its command", strings.Join(pod.Spec.InitContainers[0].Command, " "),
		"/probe render --expand=conf --replace=web:80:2:conf/a --secret=keys --replace=web:80:2:keys/d/b --secret="+long+" --expand="+long)
}

func TestRendererMayReadWhatTheContainersMay(t *testing.T) {
	for name, c := range map[string]struct{ pod, container, volume, want string }{
		"readable by all":    {"", "", "secret: {defaultMode: 0644}", "user -1, group -1, non-root true"},
		"private, for root":  {"", "", "secret: {defaultMode: 0400}", "user 0, group 0, non-root false"},
		"one private item":   {"", "", "projected: {sources: [{configMap: {items: [{key: a, path: a, mode: 0600}]}}]}", "user 0, group 0, non-root false"},
		"for the group root": {"", "runAsUser: 1000", "configMap: {defaultMode: 0440}", "user -1, group 0, non-root true"},
		"a restricted pod":   {"runAsNonRoot: true", "", "secret: {defaultMode: 0440}", "user -1, group 0, non-root true"},
		"an fsGroup":         {"fsGroup: 1000", "", "secret: {defaultMode: 0400}", "user -1, group -1, non-root true"},
		"a pod of root":      {"runAsUser: 0", "", "secret: {}", "user -1, group -1, non-root false"},
	} {
		pod := admit(t, rules(), newPod(t, "a: tcp; hostports.dev/render: v", "securityContext: {"+c.pod+"}, volumes: [{name: v, "+c.volume+"}],"+
			"containers: [{name: c, securityContext: {"+c.container+"}, volumeMounts: [{name: v, mountPath: /v}]}]"))
		got := pod.Spec.InitContainers[0].SecurityContext
		same(t, name, fmt.Sprintf("user %d, group %d, non-root %t", ptr.Deref(got.RunAsUser, -1), ptr.Deref(got.RunAsGroup, -1), *got.RunAsNonRoot), c.want)
	}
}

// bind gives the pod's requests the blocks that start at 20000, 21000 and so on.
func bind(t testing.TB, pod *v1.Pod) *v1.Pod {
	t.Helper()
	requests, err := podports.Requests(pod)
	wantError(t, err, "")
	var ports []podports.Assigned
	for i, r := range requests {
		ports = append(ports, r.Assign(20000+1000*i))
	}
	pod.UID, pod.Spec.NodeName = "uid", "node"
	annotations, err := podports.BindingAnnotations(pod, "node", podports.Addresses{Preferred: "192.0.2.1", IPv4: "192.0.2.1"}, requests, ports)
	wantError(t, err, "")
	for key, value := range annotations {
		pod.Annotations[key] = value
	}
	return pod
}

// environment returns a container's variables as the kubelet works them out.
func environment(pod *v1.Pod, c v1.Container) map[string]string {
	values := map[string]string{}
	for _, v := range c.Env {
		if key := podports.AnnotationRead(v); key != "" {
			values[v.Name] = pod.Annotations[key]
		} else {
			values[v.Name] = expansion.Expand(v.Value, expansion.MappingFuncFor(values))
		}
	}
	return values
}

// rendered runs a bound pod's renderer on one volume's files, and returns what its containers will read.
func rendered(t *testing.T, pod *v1.Pod, volume string, files map[string]string) map[string]string {
	t.Helper()
	root, tree := t.TempDir(), fstest.MapFS{"out/" + volume: {Mode: fs.ModeDir}}
	for name, content := range files {
		tree["in/"+volume+"/"+name] = &fstest.MapFile{Data: []byte(content)}
	}
	wantError(t, os.CopyFS(root, tree), "")
	renderer := pod.Spec.InitContainers[0]
	values := environment(pod, renderer)
	var args []string
	for _, argument := range renderer.Command[1:] {
		args = append(args, expansion.Expand(argument, expansion.MappingFuncFor(values)))
	}
	lookUp := func(name string) (string, bool) {
		value, ok := values[name]
		return value, ok
	}
	wantError(t, probe.Process{LookupEnv: lookUp, Root: root, Log: io.Discard}.Run(t.Context(), args), "")
	results := map[string]string{}
	for name := range files {
		data, err := os.ReadFile(root + "/out/" + volume + "/" + name)
		wantError(t, err, "")
		results[name] = string(data)
	}
	return results
}

func TestTheHelperUnderstandsItsCommand(t *testing.T) {
	pod := bind(t, admit(t, rules(), newPod(t, "my-web: tcp,count=2,replaces=80,file=conf/$(HOSTPORT_MY_WEB) a:b; hostports.dev/render: conf",
		onHost+"volumes: [{name: conf, configMap: {}}], containers: [{name: c, volumeMounts: [{name: conf, mountPath: /conf}]}]")))
	same(t, "the files", rendered(t, pod, "conf", map[string]string{"$(HOSTPORT_MY_WEB) a:b": "80 81", "c": "80 $(HOSTPORT_ADDRESS):$(HOSTPORT_LAST_MY_WEB)"}),
		map[string]string{"$(HOSTPORT_MY_WEB) a:b": "20000 20001", "c": "80 192.0.2.1:20001"})
}
