package admission_test

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/pflag"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"hostports.dev/scheduler/internal/admission"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/ports/pools"
	"hostports.dev/scheduler/pkg/apis/config"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
)

const (
	ours   = "hostport-scheduler"
	onHost = "hostNetwork: true, "
	plain  = "containers: [{name: c}]"
)

// option changes one of the chart's defaults, or what is known of the cluster.
type option = func(*admission.Rules)

func noMutation(r *admission.Rules)   { r.Mutate = false }
func noValidation(r *admission.Rules) { r.Validate = false }
func noProbes(r *admission.Rules)     { r.Probes = false }
func noClaims(r *admission.Rules)     { r.Claims = false }
func withCapacity(r *admission.Rules) { r.Capacity = true }

func rules(options ...option) (r admission.Rules) {
	r.AddFlags(new(pflag.FlagSet))
	r.HelperImage = "helper"
	for _, change := range options {
		if change != nil {
			change(&r)
		}
	}
	return r
}

func pool(name, ports string) *v1alpha1.HostPortPool {
	return &v1alpha1.HostPortPool{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.PoolSpec{Ports: ports}}
}

func withPools(objects ...*v1alpha1.HostPortPool) option {
	return func(r *admission.Rules) {
		r.Pools = pools.New(&config.HostPortsArgs{PoolSource: config.PoolSourceAPI, NodePortRange: new("30000-32767")}, objects)
	}
}

// parse reads the inside of a YAML map.
func parse[T any](t testing.TB, fields string) (value T) {
	t.Helper()
	if err := yaml.UnmarshalStrict([]byte("{"+fields+"}"), &value); err != nil {
		t.Fatalf("%s: %v", fields, err)
	}
	return value
}

// newPod takes annotations such as "web: tcp; hostports.dev/render: conf". A key with no "/" or "." is a request's name.
func newPod(t testing.TB, annotations, spec string) *v1.Pod {
	t.Helper()
	return annotate(admission.PodOf(&v1.PodTemplateSpec{Spec: parse[v1.PodSpec](t, spec)}), annotations)
}

func annotate(pod *v1.Pod, annotations string) *v1.Pod {
	for entry := range strings.SplitSeq(annotations, ";") {
		key, value, ok := strings.Cut(strings.TrimLeft(entry, " "), ":")
		if !strings.ContainsAny(key, "/.") {
			key = podports.RequestPrefix + key
		}
		if ok {
			metav1.SetMetaDataAnnotation(&pod.ObjectMeta, key, strings.TrimPrefix(value, " "))
		}
	}
	return pod
}

// try admits a pod, and checks what must hold for every pod that is let in: it asks the scheduler
// for what its author wrote, with every option carried out, and a second call changes nothing.
func try(t testing.TB, r admission.Rules, pod *v1.Pod) ([]string, error) {
	t.Helper()
	written, _ := podports.Requests(pod)
	warnings, err := r.AdmitPod(pod)
	if err != nil {
		return nil, err
	}
	if r.Validate {
		read, err := podports.Requests(pod)
		if err := errors.Join(err, podports.CheckApplied(pod, read)); err != nil || !slices.Equal(read, written) {
			t.Errorf("after admission the requests are %+v, %v; want %+v", read, err, written)
		}
	}
	again := pod.DeepCopy()
	if _, err := r.AdmitPod(again); err != nil || !reflect.DeepEqual(again, pod) {
		t.Errorf("a second call gives the error %v, and changes:\n%s", err, cmp.Diff(pod, again))
	}
	return warnings, nil
}

// admit is try for a pod that draws neither a refusal nor a warning.
func admit(t testing.TB, r admission.Rules, pod *v1.Pod) *v1.Pod {
	t.Helper()
	if warnings, err := try(t, r, pod); err != nil || len(warnings) > 0 {
		t.Fatalf("got the error %v and the warnings %q", err, warnings)
	}
	return pod
}

func wantError(t testing.TB, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
		t.Errorf("got the error %.600v, want %q", err, want)
	}
}

// wantWarning checks for one warning that contains want, or for none.
func wantWarning(t testing.TB, got []string, want string) {
	t.Helper()
	if want == "" && len(got) > 0 || want != "" && (len(got) != 1 || !strings.Contains(got[0], want)) {
		t.Errorf("got the warnings %q, want %q", got, want)
	}
}

func same[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// variablesOf returns "NAME" for a standard variable, "NAME<KEY" for another that reads an annotation, and otherwise "NAME=VALUE".
func variablesOf(c v1.Container) string {
	var all []string
	for _, v := range c.Env {
		switch key := podports.AnnotationRead(v); {
		case key == "":
			all = append(all, v.Name+"="+v.Value)
		case strings.HasPrefix(v.Name, podports.VariablePrefix):
			all = append(all, strings.TrimPrefix(v.Name, podports.VariablePrefix))
		default:
			all = append(all, v.Name+"<"+key)
		}
	}
	return strings.Replace(strings.Join(all, " "), "ADDRESS ADDRESS_IPV4 ADDRESS_IPV6", "ADDRESSES", 1)
}

func namesOf(containers []v1.Container) (names []string) {
	for _, c := range containers {
		names = append(names, c.Name)
	}
	return names
}
