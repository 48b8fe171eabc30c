package claims

import (
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hostports.dev/scheduler/internal/controller/looptest"
	"hostports.dev/scheduler/internal/ports/claims"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
)

const namespace = "red"

var terms = claims.Terms{TTL: 2 * time.Hour, NodeWait: time.Minute}

// rig is a keeper and a limiter over a fake cluster, whose pool small has ten ports. A namespace may keep 100.
type rig struct {
	*looptest.Rig
	keeper  *keeper
	limiter *limiter
}

func newRig(t *testing.T) *rig {
	r, m := looptest.New(t, looptest.Pool("small", "7000-7009")), &memory{}
	return &rig{r, &keeper{Env: r.Env, terms: terms, memory: m}, newLimiter(r.Env, 100, m)}
}

// waiting returns a pod with no node, and with one request unless that is "".
func waiting(name, request string) *v1.Pod {
	pod := looptest.Pod(namespace+"/"+name, request)
	pod.UID = uuid.NewUUID()
	return pod
}

// bound returns such a pod on the node n1. These loops never compare numbers, so every pod has the port 7000.
func bound(name, request string) *v1.Pod {
	pod := waiting(name, request)
	if request != "" {
		return looptest.Bound(pod, "n1", 7000)
	}
	pod.Spec.NodeName = "n1"
	return pod
}

// add creates a pod, and tells the keeper, which does not reconcile yet.
func (r *rig) add(pod *v1.Pod) *v1.Pod {
	r.Must(r.Client.Create(r.Context(), pod))
	r.keeper.podChanged(r.Context(), nil, pod, looptest.NewQueue[client.ObjectKey]())
	return pod
}

// delete is the opposite of add.
func (r *rig) delete(pod *v1.Pod) {
	r.Must(r.Client.Delete(r.Context(), pod))
	r.keeper.podChanged(r.Context(), pod, nil, looptest.NewQueue[client.ObjectKey]())
}

// sync reconciles a name, and returns its claim or nil, and when to look again.
func (r *rig) sync(name string) (*claims.Claim, time.Duration) {
	r.Helper()
	key := client.ObjectKey{Namespace: namespace, Name: name}
	result, err := r.keeper.Reconcile(r.Context(), key)
	r.Must(err)
	object, err := r.keeper.get(r.Context(), key)
	r.Must(err)
	return claims.Read(object), result.RequeueAfter
}

// start adds a pod, and lets the keeper write its claim. It and stop each take a moment.
func (r *rig) start(pod *v1.Pod) *v1.Pod {
	r.Clock.Step(time.Millisecond)
	r.sync(r.add(pod).Name)
	return pod
}

func (r *rig) stop(pods ...*v1.Pod) {
	for _, pod := range pods {
		r.Clock.Step(time.Millisecond)
		r.delete(pod)
		r.sync(pod.Name)
	}
}

// leaves applies the limits, and fails the test unless just these claims remain.
func (r *rig) leaves(want ...string) {
	r.Helper()
	_, err := r.limiter.Reconcile(r.Context(), namespace)
	r.Must(err)
	var list v1alpha1.HostPortClaimList
	r.Must(r.Client.List(r.Context(), &list))
	var got []string
	for _, claim := range list.Items {
		got = append(got, claim.Name)
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		r.Errorf("the claims are %q, want %q", got, want)
	}
}
