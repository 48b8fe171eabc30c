package takeover

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
)

func TestCurrentLists(t *testing.T) {
	for asked, want := range map[string]string{"0": "", "": "", "42": "42"} {
		client := fake.NewClientset()
		if _, err := currentLists(client).CoreV1().Pods("ns").List(t.Context(), metav1.ListOptions{ResourceVersion: asked}); err != nil {
			t.Fatal(err)
		}
		if got := client.Actions()[0].(clienttesting.ListActionImpl).ListOptions.ResourceVersion; got != want {
			t.Errorf("a list for version %q asked for %q, want %q", asked, got, want)
		}
	}
}
