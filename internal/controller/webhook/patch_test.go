package webhook

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	applier "gopkg.in/evanphx/json-patch.v4"
	v1 "k8s.io/api/core/v1"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// patched applies the patch between two pods to a document, as the API server does.
func patched(document []byte, before, after *v1.Pod) []byte {
	operations := must(json.Marshal(must(patchBetween(before, after))))
	return must(must(applier.DecodePatch(operations)).Apply(document))
}

func TestPatchGivesTheNewPod(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	word := func() string { return []string{"", "a", "b", "c", "x/~y"}[random.IntN(5)] }
	pod := func() *v1.Pod {
		pod := &v1.Pod{}
		pod.Annotations = map[string]string{word() + "k": word(), word() + "k": word()}
		for range random.IntN(4) {
			c := v1.Container{Name: word()}
			for range random.IntN(4) {
				c.Env, c.Args = append(c.Env, v1.EnvVar{Name: word(), Value: word()}), append(c.Args, word())
			}
			pod.Spec.Containers = append(pod.Spec.Containers, c)
		}
		pod.Spec.Containers = append(pod.Spec.Containers, v1.Container{Name: word()})
		return pod
	}
	for range 500 {
		before, after, got := pod(), pod(), &v1.Pod{}
		if err := json.Unmarshal(patched(must(json.Marshal(before)), before, after), got); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(after, got); diff != "" {
			t.Fatalf("from %s (-want +got):\n%s", must(json.Marshal(before)), diff)
		}
		if operations := must(patchBetween(after, after)); len(operations) > 0 {
			t.Fatalf("a pod differs from itself: %v", operations)
		}
	}
}

func TestPatchLeavesUnknownFieldsWhereTheyAre(t *testing.T) {
	before := &v1.Pod{Spec: v1.PodSpec{InitContainers: []v1.Container{{Name: "own"}}}}
	after := &v1.Pod{Spec: v1.PodSpec{InitContainers: []v1.Container{{Name: "helper"}, {Name: "own", Image: "i"}}}}
	document := strings.Replace(string(must(json.Marshal(before))), `"name":"own"`, `"name":"own","future":"kept"`, 1)
	var got struct {
		Spec struct {
			InitContainers []struct{ Name, Image, Future string }
		}
	}
	if err := json.Unmarshal(patched([]byte(document), before, after), &got); err != nil {
		t.Fatal(err)
	}
	if got, want := fmt.Sprint(got.Spec.InitContainers), "[{helper  } {own i kept}]"; got != want {
		t.Errorf("the init containers are %s, want %s", got, want)
	}
}
