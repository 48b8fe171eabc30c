package liveclaims

import (
	"context"
	"errors"
	"maps"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"

	"hostports.dev/scheduler/internal/ports/claims"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/scheduler/mirror"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
	"hostports.dev/scheduler/test/testenv"
)

const ttl = 12 * time.Second

var name = types.NamespacedName{Namespace: "ns", Name: "db-0"}

// rig is a store that follows one pod's name, in a bubble whose time passes at once.
type rig struct {
	*testing.T
	*Store
	pod atomic.Pointer[v1.Pod] // as the informer has it
	// writes counts the attempts to write the claim, which fail while refuse is set.
	writes atomic.Int32
	refuse atomic.Bool
}

func run(t *testing.T, title string, test func(*rig)) {
	t.Run(title, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			r := &rig{T: t}
			r.Store = NewStore(Options{
				Clock: clock.RealClock{}, Pod: func(types.NamespacedName) *v1.Pod { return r.pod.Load() },
				Changed: func(_, _ *claims.Claim) {}, Readable: func() {},
			})
			r.Attempted(nil)
			go r.Store.Run(t.Context(), func(_ context.Context, c *claims.Claim) error {
				if r.writes.Add(1); r.refuse.Load() {
					return errors.New("refused")
				}
				r.write(c)
				return nil
			})
			test(r)
		})
	})
}

func pending(uid types.UID, requests ...string) *v1.Pod {
	pod := testenv.Pod(name.Namespace, name.Name, requests...)
	pod.UID = uid
	return pod
}

func (r *rig) bound(uid types.UID) *v1.Pod { return r.boundTo("n1", uid) }

func (r *rig) boundTo(node string, uid types.UID) *v1.Pod {
	pod := pending(uid, "p: tcp,keep")
	requests, err := podports.Requests(pod)
	testenv.Must(r, err)
	annotations, err := podports.BindingAnnotations(pod, node, podports.Addresses{}, requests, []podports.Assigned{requests[0].Assign(7000)})
	testenv.Must(r, err)
	maps.Copy(pod.Annotations, annotations)
	pod.Spec.NodeName = node
	return pod
}

// see has the informer show a pod, or with nil its deletion.
func (r *rig) see(pod *v1.Pod) { r.PodChanged(r.pod.Swap(pod), pod) }

func (r *rig) write(c *claims.Claim) {
	object := &v1alpha1.HostPortClaim{}
	c.WriteTo(object)
	r.Put(object)
}

// controllerWrites gives the store the claim, with the time at which its pod left or a zero one.
func (r *rig) controllerWrites(awaySince time.Time) {
	c := claims.For(r.bound("any"), claims.Terms{TTL: ttl})
	c.AwaySince = awaySince
	r.write(c)
}

func (r *rig) after(d time.Duration, inForce bool) {
	r.Helper()
	time.Sleep(d)
	synctest.Wait()
	if got := r.Of(name) != nil; got != inForce || got != (len(r.OnNode("n1")) == 1) {
		r.Fatalf("after %s more, the claim is %v and the node has %v; want in force: %t", d, r.Of(name), r.OnNode("n1"), inForce)
	}
}

func (r *rig) wantWrites(want int32) {
	r.Helper()
	if got := r.writes.Load(); got != want {
		r.Errorf("the scheduler wrote the claim %d times, want %d", got, want)
	}
}

func TestWhenAClaimEnds(t *testing.T) {
	run(t, "its time runs from the pod's deletion", func(r *rig) {
		r.see(r.bound("1"))
		r.controllerWrites(time.Time{})
		r.after(time.Hour, true)
		r.see(nil)
		r.after(ttl-time.Second, true)
		r.after(time.Second, false)
		r.wantWrites(0)
	})
	run(t, "it starts again at each absence", func(r *rig) {
		r.controllerWrites(time.Now())
		r.after(7*time.Second, true)
		r.see(pending("2", "p: tcp,keep"))
		r.after(time.Second, true)
		r.see(nil)
		r.after(ttl-time.Second, true)
		r.after(time.Second, false)
	})
	run(t, "it stands still while the pod waits, until that asks for less", func(r *rig) {
		r.controllerWrites(time.Now())
		r.see(pending("2", "p: tcp,keep"))
		r.after(time.Hour, true)
		r.see(pending("2", "p: tcp"))
		r.after(ttl-time.Second, true)
		r.after(time.Second, false)
	})
	run(t, "the informer is ahead of its handler", func(r *rig) {
		left := time.Now()
		r.controllerWrites(left)
		r.see(pending("2", "p: tcp,keep"))
		r.after(time.Hour, true)
		r.pod.Store(nil)
		r.controllerWrites(left)
		r.after(0, true)
	})
	run(t, "the pod is bound with no requests", func(r *rig) {
		r.controllerWrites(time.Now())
		pod := pending("2")
		pod.Spec.NodeName = "n2"
		r.see(pod)
		r.after(0, false)
	})
	run(t, "its user deletes it", func(r *rig) {
		r.controllerWrites(time.Now())
		r.Remove(cache.NamespacedNameAsObjectName(name))
		r.after(0, false)
	})
	run(t, "its CRD is deleted", func(r *rig) {
		r.see(r.bound("1"))
		r.Attempted(mirror.ErrNotServed)
		r.after(time.Minute, false)
		r.wantWrites(0)
	})
}

func TestWithoutAController(t *testing.T) {
	run(t, "the ports are kept until the claim can be written", func(r *rig) {
		r.refuse.Store(true)
		r.see(r.bound("1"))
		r.see(nil)
		r.after(2*writeAfter, true)
		r.refuse.Store(false)
		r.after(time.Minute, true)
		r.wantWrites(3)
	})
	run(t, "the pod is deleted before the reply, and the watch never shows the bind", func(r *rig) {
		r.see(pending("1", "p: tcp,keep"))
		settle := r.Binding(r.bound("1"))
		r.see(nil)
		r.after(time.Minute, true)
		r.wantWrites(0)
		settle(true)
		r.after(time.Minute, true)
		r.wantWrites(1)
	})
	run(t, "a bind that fails keeps nothing", func(r *rig) {
		r.see(pending("1", "p: tcp,keep"))
		r.Binding(r.bound("1"))(false)
		r.after(time.Minute, false)
		r.wantWrites(0)
	})
	run(t, "the late outcome of a bind does not undo the next", func(r *rig) {
		r.see(pending("1", "p: tcp,keep"))
		settle := r.Binding(r.bound("1"))
		r.see(pending("2", "p: tcp,keep"))
		r.Binding(r.bound("2"))
		settle(false)
		r.after(0, true)
	})
	run(t, "nor does the late bind of a pod that has been replaced", func(r *rig) {
		r.see(r.bound("2"))
		r.Binding(r.boundTo("n2", "1"))(true)
		r.after(time.Minute, true)
	})
	run(t, "an earlier absence is struck from the claim", func(r *rig) {
		r.controllerWrites(time.Now())
		r.after(5*time.Second, true)
		r.see(r.bound("2"))
		r.after(time.Minute, true)
		if r.wantWrites(1); !r.Of(name).AwaySince.IsZero() || r.Of(name).TTL != ttl {
			r.Errorf("the claim is %+v", *r.Of(name))
		}
	})
	run(t, "a later one is left", func(r *rig) {
		r.see(r.bound("1"))
		r.see(nil)
		r.controllerWrites(time.Now())
		r.after(ttl+time.Second, false)
		r.wantWrites(0)
	})
}
