package install

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hostports.dev/scheduler/test/testenv"
)

const addSidecar = `[{"op":"add","path":"/spec/containers/-","value":{"name":"sidecar","image":"i"}}]`

// The API server calls a webhook whose name starts with one of these before ours, or after it.
const earlier, later = "a-", "zzz-"

// addWebhook has a webhook apply a JSON patch to each new pod in the namespace.
func addWebhook(t *testing.T, order, namespace, patch string) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			t.Error(err)
			return
		}
		review.Response = &admissionv1.AdmissionResponse{
			UID: review.Request.UID, Allowed: true, PatchType: new(admissionv1.PatchTypeJSONPatch),
			Patch: []byte(patch),
		}
		if err := json.NewEncoder(w).Encode(review); err != nil {
			t.Error(err)
		}
	}))
	t.Cleanup(server.Close)
	webhooks := shared.Client.AdmissionregistrationV1().MutatingWebhookConfigurations()
	_, err := webhooks.Create(t.Context(), &registrationv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: order + namespace},
		Webhooks: []registrationv1.MutatingWebhook{{
			Name: "sidecar.example.com", AdmissionReviewVersions: []string{"v1"}, SideEffects: new(registrationv1.SideEffectClassNone),
			ClientConfig:      registrationv1.WebhookClientConfig{URL: &server.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})},
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{v1.LabelMetadataName: namespace}},
			Rules: []registrationv1.RuleWithOperations{{
				Operations: []registrationv1.OperationType{registrationv1.Create},
				Rule:       registrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"}},
			}},
		}},
	}, metav1.CreateOptions{})
	testenv.Must(t, err)
	t.Cleanup(func() {
		testenv.Must(t, webhooks.Delete(context.Background(), order+namespace, metav1.DeleteOptions{}))
	})
}

// Our webhook is called again after a later one has changed the pod.
func TestInjectedSidecarGetsTheVariables(t *testing.T) {
	u, namespace := tenant(t)
	fresh := testenv.Pod(namespace, "p", "rtp: udp,count=2")
	admitted, err := u.try(t, fresh)
	testenv.Must(t, err)
	addWebhook(t, later, namespace, addSidecar)
	for _, pod := range []*v1.Pod{fresh, changed(fresh.DeepCopy(), func(s *v1.PodSpec) { *s = admitted.Spec })} {
		var got *v1.Pod
		testenv.Eventually(t, func() (err error) {
			if got, err = u.try(t, pod); err == nil && len(got.Spec.Containers) == 1 {
				return errors.New("the webhook is not in effect")
			}
			return err
		})
		if diff := cmp.Diff(admitted.Spec.Containers[0].Env, got.Spec.Containers[1].Env); diff != "" {
			t.Errorf("the sidecar's variables (-want +got):\n%s", diff)
		}
	}
}

// Of two entries with one name, a container gets the last.
func TestWebhookCannotUndoEnv(t *testing.T) {
	u, namespace := tenant(t)
	addWebhook(t, later, namespace, `[{"op":"add","path":"/spec/containers/0/env/-","value":{"name":"PORT","value":"1"}},{"op":"add","path":"/spec/hostname","value":"seen"}]`)
	var got *v1.Pod
	testenv.Eventually(t, func() (err error) {
		if got, err = u.try(t, testenv.Pod(namespace, "p", "game: udp,env=PORT")); err == nil && got.Spec.Hostname == "" {
			return errors.New("the webhook is not in effect")
		}
		return err
	})
	if ports := slices.DeleteFunc(got.Spec.Containers[0].Env, func(v v1.EnvVar) bool { return v.Name != "PORT" }); len(ports) != 1 || ports[0].ValueFrom == nil {
		t.Errorf("PORT is given as %+v, want only the assigned port", ports)
	}
}

// The API server does not call a webhook again that did not match the pod at first.
func TestWebhookThatAddsARequest(t *testing.T) {
	const request = `[{"op":"add","path":"/metadata/annotations","value":{"request.hostports.dev/game":"udp"}}]`
	u, _ := tenant(t)
	for order, want := range map[string]string{earlier: "", later: "also those that a webhook adds"} {
		namespace := shared.Namespace(t, nil)
		addWebhook(t, order, namespace, request)
		testenv.Eventually(t, func() error {
			got, err := u.try(t, plainPod(namespace, "p"))
			if err == nil && len(got.Spec.Containers[0].Env) == 0 {
				return errors.New("the pod has no variables")
			}
			return refusal(err, want)
		})
	}
}
