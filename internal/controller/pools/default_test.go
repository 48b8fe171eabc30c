package pools

import (
	"errors"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hostports.dev/scheduler/internal/controller/looptest"
	"hostports.dev/scheduler/internal/ports/portset"
	"hostports.dev/scheduler/pkg/apis/config"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
)

func installation() *v1.ConfigMap {
	return &v1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: configMapName}}
}

// found runs the loop once, as a new leader would, and returns the pools as "NAME=PORTS ...".
func found(r *looptest.Rig, ports string) (string, error) {
	_, err := founder{r.Env, portset.MustParse(ports)}.reconcile(r.Context(), all{})
	var list v1alpha1.HostPortPoolList
	r.Must(r.Client.List(r.Context(), &list))
	var words []string
	for _, pool := range list.Items {
		words = append(words, pool.Name+"="+pool.Spec.Ports)
	}
	return strings.Join(words, " "), err
}

func TestDefaultPoolIsDecidedOnce(t *testing.T) {
	for name, c := range map[string]struct {
		existing *v1alpha1.HostPortPool
		want     string
	}{
		"a new cluster":              {nil, "default=20000-29999"},
		"beside another":             {looptest.Pool("a", "7000"), "a=7000 default=20000-29999"},
		"its name is taken":          {looptest.Pool("default", "7000"), "default=7000"},
		"its name is taken badly":    {looptest.Pool("default", "30000"), "default=30000"},
		"one of its ports is taken":  {looptest.Pool("a", "29999"), "a=29999"},
		"by one that does not serve": {looptest.Pool("a", "29999-30000"), "a=29999-30000 default=20000-29999"},
	} {
		t.Run(name, func(t *testing.T) {
			objects := []client.Object{installation()}
			if c.existing != nil {
				objects = append(objects, c.existing)
			}
			r := looptest.New(t, objects...)
			if got, err := found(r, " 20000 - 29999,\r\n"); got != c.want || err != nil {
				t.Errorf("got %q and %v, want %q", got, err, c.want)
			}
			r.Must(r.Client.DeleteAllOf(t.Context(), &v1alpha1.HostPortPool{}))
			if got, err := found(r, "20000-29999"); got != "" || err != nil {
				t.Errorf("after the pools were deleted, got %q and %v", got, err)
			}
		})
	}
}

func TestDecisionOutlastsAReplacedConfigMap(t *testing.T) {
	replaced := installation()
	replaced.Data = map[string]string{copyKey: "created"}
	r := looptest.New(t, replaced)
	got, err := found(r, "7000")
	r.Must(r.Client.Get(t.Context(), client.ObjectKeyFromObject(replaced), replaced))
	if got != "" || err != nil || replaced.Annotations[decidedKey] != "created" {
		t.Errorf("got %q and %v, and the annotations are %v", got, err, replaced.Annotations)
	}
}

func TestDefaultPoolIsTriedAgainAfterAFailure(t *testing.T) {
	r := looptest.New(t)
	fails := func(ports, cause string, events int) {
		t.Helper()
		if got, err := found(r, ports); got != "" || err == nil || !strings.Contains(err.Error(), cause) || len(r.Events()) != events {
			t.Errorf("got %q and %v, want no pool and %q", got, err, cause)
		}
	}
	fails("7000", "not found", 0)
	r.Must(r.Client.Create(t.Context(), installation()))
	fails("29000-31000", "overlaps nodePortRange", 1)
	r.Refusal = errors.New("the webhook is down")
	fails("7000", "the webhook is down", 1)
	r.Refusal = nil
	if got, err := found(r, "7000"); got != "default=7000" || err != nil {
		t.Errorf("got %q and %v", got, err)
	}
}

func TestDefaultPoolThatWasNotWantedIsNeverCreated(t *testing.T) {
	for source, ports := range map[config.PoolSource]string{config.PoolSourceAPI: " ", config.PoolSourceConfig: "20000-29999"} {
		r := looptest.New(t, installation())
		r.Env.Args.PoolSource = source
		_, err := found(r, ports)
		r.Must(err)
		r.Env.Args.PoolSource = config.PoolSourceAPI
		if got, err := found(r, "20000-29999"); got != "" || err != nil {
			t.Errorf("after %s with %q, got %q and %v", source, ports, got, err)
		}
	}
	if err := addDefault(looptest.New(t).Env, "20000..29999"); err == nil || !strings.Contains(err.Error(), "defaultPool") {
		t.Errorf("bad ports gave %v", err)
	}
}
