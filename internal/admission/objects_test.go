package admission_test

import (
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hostports.dev/scheduler/internal/admission"
	"hostports.dev/scheduler/internal/ports/portset"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
)

func TestAdmitPool(t *testing.T) {
	existing := []*v1alpha1.HostPortPool{pool("default", "20000-29999"), pool("a", "7000-7009"), pool("overlaps", "7009-7020"), pool("unreadable", "x")}
	badSelector := pool("new", "1")
	badSelector.Spec.NodeSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"a b": "c"}}
	for name, c := range map[string]struct {
		pool         *v1alpha1.HostPortPool
		warning, err string
	}{
		"beside the others":        {pool: pool("new", "19999, 7021")},
		"inside the default pool":  {pool: pool("team-a", "25000-25009"), err: `ports 25000-25009 belong to the pool "default"`},
		"widened over another":     {pool: pool("a", "7000-7010"), err: `ports 7010 belong to the pool "overlaps"`},
		"widened into free ports":  {pool: pool("default", "19000-29999")},
		"keeps an earlier overlap": {pool: pool("overlaps", "7009-7030")},
		"repaired":                 {pool: pool("unreadable", "8000")},
		"over the NodePorts":       {pool: pool("new", "32767"), err: "nodePortRange"},
		"no ports":                 {pool: pool("new", ""), err: "spec.ports"},
		"a bad name":               {pool: pool("a.b", "1"), err: "metadata.name"},
		"a bad selector":           {pool: badSelector, err: "spec.nodeSelector"},
		"ephemeral ports":          {pool: pool("new", "40000"), warning: "ephemeral range"},
	} {
		t.Run(name, func(t *testing.T) {
			warnings, err := admission.AdmitPool(c.pool, existing, portset.MustParse("30000-32767"))
			wantError(t, err, c.err)
			wantWarning(t, warnings, c.warning)
		})
	}
}

func targetsOf(service *v1.Service) string {
	var all []string
	for _, port := range service.Spec.Ports {
		all = append(all, port.TargetPort.String())
	}
	return strings.Join(all, " ")
}

func TestAdmitService(t *testing.T) {
	const targets, selector = "hostports.dev/target-ports: ", "hostports.dev/selector: "
	for name, c := range map[string]struct {
		annotations, spec  string
		hadSelector        bool
		want, warning, err string
	}{
		"no annotation":         {hadSelector: true, want: "9443 0 web"},
		"numbers become names":  {annotations: targets + " 9443 = Hook,\r\n8080=metrics,", want: "hook metrics web"},
		"an unused number":      {annotations: targets + "443=hook", want: "9443 0 web", warning: "443, which is no port's targetPort"},
		"the other way round":   {annotations: targets + "hook=9443", err: "write NUMBER=REQUEST"},
		"a new external one":    {annotations: selector + "app=a", want: "9443 0 web"},
		"it had spec.selector":  {annotations: selector + "app=a", hadSelector: true, err: "delete the Service, and create it again"},
		"it has both selectors": {annotations: selector + "app=a", spec: "selector: {app: a}, ", hadSelector: true, want: "9443 0 web", warning: "also has spec.selector"},
	} {
		t.Run(name, func(t *testing.T) {
			service := &v1.Service{
				ObjectMeta: annotate(&v1.Pod{}, c.annotations).ObjectMeta,
				Spec:       parse[v1.ServiceSpec](t, c.spec+"ports: [{port: 443, targetPort: 9443}, {port: 8080}, {port: 9443, targetPort: web}]"),
			}
			for range 2 {
				warnings, err := admission.AdmitService(service, c.hadSelector)
				wantError(t, err, c.err)
				wantWarning(t, warnings, c.warning)
				if err == nil {
					same(t, "the target ports", targetsOf(service), c.want)
				}
			}
		})
	}
}
