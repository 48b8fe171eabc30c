package install

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"hostports.dev/scheduler/test/testenv"
)

func TestControllerIsConfined(t *testing.T) {
	ctx, namespace := t.Context(), shared.Namespace(t, nil)
	controller, options := as(shared, "system:serviceaccount:kube-system:"+controllerName), metav1.PatchOptions{DryRun: dryRun.DryRun}
	node := testenv.Node("n1")
	node.Labels["hostports.dev/forwarding"] = "true"
	shared.AddNode(t, node)
	shared.AddNode(t, testenv.Node("n2"))
	shared.Create(t, plainPod(namespace, "p"))
	_, err := shared.Client.DiscoveryV1().EndpointSlices(namespace).Create(ctx, &discoveryv1.EndpointSlice{ObjectMeta: metav1.ObjectMeta{Name: "theirs"}, AddressType: discoveryv1.AddressTypeIPv4}, metav1.CreateOptions{})
	testenv.Must(t, err)

	patchNode := func(name, patch string, subresource ...string) error {
		_, err := controller.CoreV1().Nodes().Patch(ctx, name, types.MergePatchType, []byte(patch), options, subresource...)
		return err
	}
	setCondition := func(condition, status string) error {
		_, err := controller.CoreV1().Pods(namespace).Patch(ctx, "p", types.StrategicMergePatchType, []byte(`{"status":{"conditions":[{"type":"`+condition+`","status":"`+status+`"}]}}`), options, "status")
		return err
	}
	createSecret := func(name string, kind v1.SecretType) error {
		_, err := controller.CoreV1().Secrets(testenv.ChartNamespace).Create(ctx, &v1.Secret{
			ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{v1.ServiceAccountNameKey: release}},
			Type:       kind, Data: map[string][]byte{v1.TLSCertKey: nil, v1.TLSPrivateKeyKey: nil},
		}, dryRun)
		return err
	}
	patchWebhook := func(fields string) error {
		_, err := controller.AdmissionregistrationV1().MutatingWebhookConfigurations().Patch(ctx, webhooksName, types.StrategicMergePatchType,
			[]byte(`{"webhooks":[{"name":"requests.hostport-controller.hostports.dev",`+fields+`}]}`), options)
		return err
	}
	for name, c := range map[string]struct {
		err  error
		want string
	}{
		"withdrawing the label":    {patchNode("n1", `{"metadata":{"labels":{"hostports.dev/forwarding":null},"annotations":{"hostports.dev/agent":"lost"}}}`), ""},
		"advertising a pool":       {patchNode("n1", `{"status":{"capacity":{"udp.hostports.dev/a":"1"}}}`, "status"), ""},
		"setting the label":        {patchNode("n2", `{"metadata":{"labels":{"hostports.dev/forwarding":"true"}}}`), "on a node"},
		"another label, by status": {patchNode("n1", `{"metadata":{"labels":{"a":"b"}}}`, "status"), "on a node"},
		"cordoning":                {patchNode("n1", `{"spec":{"unschedulable":true}}`), "on a node"},
		"another resource":         {patchNode("n1", `{"status":{"capacity":{"cpu":"1"}}}`, "status"), "on a node"},
		"closing a gate":           {setCondition("hostports.dev/forwarded", "False"), ""},
		"opening a gate":           {setCondition("hostports.dev/forwarded", "True"), "on a pod"},
		"another condition":        {setCondition("Ready", "False"), "on a pod"},
		"another Secret":           {createSecret("other", v1.SecretTypeTLS), "only the Secret of its certificate"},
		"a token":                  {createSecret(secretName, v1.SecretTypeServiceAccountToken), "only the Secret of its certificate"},
		"another's slice":          {controller.DiscoveryV1().EndpointSlices(namespace).Delete(ctx, "theirs", metav1.DeleteOptions{}), "only their own"},
		"that, by the scheduler":   {as(shared, schedulerUser).DiscoveryV1().EndpointSlices(namespace).Delete(ctx, "theirs", metav1.DeleteOptions{}), "only their own"},
		"its authority":            {patchWebhook(`"clientConfig":{"caBundle":"YQ=="}`), ""},
		"what its webhook sees":    {patchWebhook(`"matchConditions":null`), "only the clientConfig"},
	} {
		if err := refusal(c.err, c.want); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

// Argo CD compares a list of rules as a whole, so a default that the chart left out would show as a difference for ever.
func TestAdmissionObjectsAreStoredAsWritten(t *testing.T) {
	info, err := shared.Client.Discovery().ServerVersion()
	testenv.Must(t, err)
	flags := []string{"--kube-version=" + info.EmulationMajor + "." + info.EmulationMinor, "--set=policies.staticPorts.action=Deny,agent.enabled=true"}
	objects, err := testenv.RenderChart(flags...)
	testenv.Must(t, err)
	if diff := cmp.Diff(render(t, flags...), render(t, flags...)); diff != "" {
		t.Errorf("rendering twice gives different texts:\n%s", diff)
	}
	for _, object := range objects {
		resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
		if resource.Group != "admissionregistration.k8s.io" {
			continue
		}
		object.SetName("trial")
		stored, err := dynamic.NewForConfigOrDie(shared.Config).Resource(resource).Create(t.Context(), object, dryRun)
		testenv.Must(t, err)
		for _, o := range []*unstructured.Unstructured{object, stored} {
			delete(o.Object, "metadata")
			delete(o.Object, "status")
		}
		// As text, a number is the same whichever decoder has read it.
		if diff := cmp.Diff(fmt.Sprint(object.Object), fmt.Sprint(stored.Object)); diff != "" {
			t.Errorf("%s (-written +stored):\n%s", resource.Resource, diff)
		}
	}
}
