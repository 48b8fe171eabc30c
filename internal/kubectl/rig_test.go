package kubectl

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"hostports.dev/scheduler/internal/kubectl/cluster"
	"hostports.dev/scheduler/internal/ports/claims"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
)

// rig is a cluster that never changes, served over HTTP so that a test runs the whole command.
// The user is in the namespace "mine", and may read everything and write nothing.
type rig struct {
	*testing.T
	// objects are by their resources' names.
	objects map[string][]metav1.Object
	// tenant confines the user's reading of these resources to that namespace.
	tenant []string
	// onPodCreate is the answer to the dry run of a pod, if it is set.
	onPodCreate *apierrors.StatusError
}

const schedulerConfig = `
kind: KubeSchedulerConfiguration
leaderElection: {leaderElect: false}
profiles:
- schedulerName: hostport-scheduler
  plugins: {multiPoint: {enabled: [{name: HostPorts}]}, bind: {enabled: [{name: HostPorts}]}}
  pluginConfig: [{name: HostPorts, args: {poolSource: API}}]`

// newRig has the nodes n1 and n2, and the pool default with the ports 7000 to 7003.
func newRig(t *testing.T, controllerArgs ...string) *rig {
	r := &rig{T: t, objects: map[string][]metav1.Object{}}
	r.add("namespaces", &v1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "mine"}})
	r.add("configmaps", &v1.ConfigMap{ObjectMeta: named("kube-system/" + cluster.ConfigMapName), Data: map[string]string{cluster.ConfigMapKey: schedulerConfig}})
	r.add("hostportpools", &v1alpha1.HostPortPool{ObjectMeta: metav1.ObjectMeta{Name: "default"}, Spec: v1alpha1.PoolSpec{Ports: "7000-7003"}})
	controller := &appsv1.Deployment{ObjectMeta: named("elsewhere/" + cluster.ControllerName)}
	controller.Spec.Template.Spec.Containers = []v1.Container{{Args: append([]string{"--listen-address=:8080", "--leader-elect", "-v=2"}, controllerArgs...)}}
	r.add("deployments", controller)
	for i, name := range []string{"n1", "n2"} {
		r.add("nodes", &v1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{v1.LabelHostname: name}, Annotations: map[string]string{}},
			Status:     v1.NodeStatus{Addresses: []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: fmt.Sprint("192.0.2.", i+1)}}},
		})
	}
	return r
}

func named(path string) metav1.ObjectMeta {
	namespace, name, _ := strings.Cut(path, "/")
	return metav1.ObjectMeta{Namespace: namespace, Name: name, UID: types.UID(path), Labels: map[string]string{"name": name}, Annotations: map[string]string{}}
}

func (r *rig) add(resource string, object metav1.Object) {
	r.objects[resource] = append(r.objects[resource], object)
}

func (r *rig) n1() *v1.Node { return r.objects["nodes"][0].(*v1.Node) }

// waiting adds a pod without a node. Its one request, if any, is named a.
func (r *rig) waiting(path, request string) *v1.Pod {
	pod := &v1.Pod{ObjectMeta: named(path), Spec: v1.PodSpec{SchedulerName: "hostport-scheduler", HostNetwork: true, Containers: []v1.Container{{Name: "c"}}}}
	pod.APIVersion, pod.Kind = "v1", "Pod"
	if request != "" {
		pod.Annotations[podports.RequestPrefix+"a"] = request
	}
	r.add("pods", pod)
	return pod
}

// bound adds a pod on n1 whose request has been given this port.
func (r *rig) bound(path, request string, port int) *v1.Pod {
	pod := r.waiting(path, request)
	requests, err := podports.Requests(pod)
	r.must(err)
	written, err := podports.BindingAnnotations(pod, "n1", podports.Addresses{Preferred: "192.0.2.1"}, requests, []podports.Assigned{requests[0].Assign(port)})
	r.must(err)
	maps.Copy(pod.Annotations, written)
	pod.Spec.NodeName = "n1"
	return pod
}

// static adds another scheduler's pod with a hostPort. node may be empty.
func (r *rig) static(path, node string, port int32) {
	pod := r.waiting(path, "")
	pod.Spec.SchedulerName, pod.Spec.NodeName = v1.DefaultSchedulerName, node
	pod.Spec.Containers[0].Ports = []v1.ContainerPort{{ContainerPort: port, HostPort: port}}
}

// claim adds a claim on a TCP port of n1 for the request a. Its pod has been away for so long, or with 0 is not known to be.
func (r *rig) claim(path string, port int, away time.Duration) {
	meta, object := named(path), &v1alpha1.HostPortClaim{}
	c := claims.Claim{NamespacedName: claims.NameOf(&meta), Terms: claims.DefaultTerms, Node: "n1"}
	c.Ports = []podports.Assigned{{Name: "a", Pool: "default", Protocols: podports.TCP, Port: port, Count: 1}}
	if away > 0 {
		c.AwaySince = time.Now().Add(-away)
	}
	c.WriteTo(object)
	r.add("hostportclaims", object)
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	answer, failure := r.answer(request)
	if failure != nil {
		status := failure.Status()
		status.APIVersion, status.Kind, answer = "v1", "Status", &status
		w.WriteHeader(int(status.Code))
	}
	if err := json.NewEncoder(w).Encode(answer); err != nil {
		r.Error(err)
	}
}

func (r *rig) answer(request *http.Request) (any, *apierrors.StatusError) {
	words := strings.Split(request.URL.Path, "/")
	words = words[slices.IndexFunc(words, func(word string) bool { return strings.HasPrefix(word, "v1") })+1:]
	namespace := ""
	if len(words) > 2 {
		namespace, words = words[1], words[2:]
	}
	resource := schema.GroupResource{Resource: words[0]}
	switch {
	case request.Method == http.MethodPost && resource.Resource == "pods" && r.onPodCreate != nil:
		return nil, r.onPodCreate
	case request.Method != http.MethodGet, namespace != "mine" && slices.Contains(r.tenant, resource.Resource):
		return nil, apierrors.NewForbidden(resource, "", fmt.Errorf(`User "me" cannot create resource %q`, resource))
	}
	byField := fields.ParseSelectorOrDie(request.FormValue("fieldSelector"))
	byLabel, _ := labels.Parse(request.FormValue("labelSelector")) // the tests give no bad one
	items := []metav1.Object{}
	for _, object := range r.objects[resource.Resource] {
		set := fields.Set{metav1.ObjectNameField: object.GetName()}
		if pod, ok := object.(*v1.Pod); ok {
			set["spec.nodeName"] = pod.Spec.NodeName
		}
		if (namespace == "" || namespace == object.GetNamespace()) && byField.Matches(set) && byLabel.Matches(labels.Set(object.GetLabels())) {
			items = append(items, object)
		}
	}
	if len(words) == 1 {
		return map[string]any{"items": items}, nil
	}
	if i := slices.IndexFunc(items, func(object metav1.Object) bool { return object.GetName() == words[1] }); i >= 0 {
		return items[i], nil
	}
	return nil, apierrors.NewNotFound(resource, words[1])
}

// commandCase runs a command on a new rig.
type commandCase struct {
	name    string
	prepare func(*rig)
	// line is the command. Without one, it is explain of the manifest.
	line, manifest string
	code           int
	// says and omits are looked for in both streams, where each run of spaces counts as one.
	says, omits []string
}

func runCommands(t *testing.T, cases []commandCase) {
	t.Setenv("KUBECONFIG", os.DevNull)
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			r := newRig(t)
			if c.prepare != nil {
				c.prepare(r)
			}
			server := httptest.NewServer(r)
			defer server.Close()
			args := strings.Fields(c.line)
			if c.line == "" {
				args = []string{"explain", "-f", filepath.Join(t.TempDir(), "in.yaml")}
				r.must(os.WriteFile(args[2], []byte(c.manifest), 0o600))
			}
			var out strings.Builder
			code := Run(t.Context(), append(args, "--server="+server.URL, "--namespace=mine"), genericiooptions.IOStreams{Out: &out, ErrOut: &out})
			got := strings.Join(strings.FieldsFunc(out.String(), func(c rune) bool { return c == ' ' }), " ")
			if code != c.code {
				t.Errorf("exit code %d, want %d", code, c.code)
			}
			for _, words := range c.says {
				if !strings.Contains(got, words) {
					t.Errorf("the output lacks %q", words)
				}
			}
			for _, words := range c.omits {
				if strings.Contains(got, words) {
					t.Errorf("the output has %q", words)
				}
			}
			t.Log("\n" + got)
		})
	}
}
