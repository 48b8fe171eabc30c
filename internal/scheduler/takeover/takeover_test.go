package takeover

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"
)

// process is a scheduler's informers, on a cluster with one waiting pod.
type process struct {
	informers.SharedInformerFactory
	client *fake.Clientset
}

func newProcess(lease *Lease) process {
	client := fake.NewClientset(waiting("a", func(*v1.Pod) {}))
	client.PrependReactor("patch", "pods", func(clienttesting.Action) (bool, runtime.Object, error) {
		return true, waiting("a", func(pod *v1.Pod) { pod.ResourceVersion = "2" }), nil
	})
	plain := func(client kubernetes.Interface) informers.SharedInformerFactory {
		return informers.NewSharedInformerFactory(client, 0)
	}
	// The fake cannot stream a list, and the informer has to be told so.
	listing := func(client kubernetes.Interface) informers.SharedInformerFactory { return plain(noStreaming{client}) }
	return process{Takeover{Client: client, Profiles: []string{"ours"}, Lease: lease}.Informers(plain, listing), client}
}

type noStreaming struct{ kubernetes.Interface }

func (noStreaming) IsWatchListSemanticsUnSupported() bool { return true }

// wantRequests checks all that the process has asked about pods, once it has had an hour.
func (p process) wantRequests(t *testing.T, want ...string) {
	t.Helper()
	<-time.After(time.Hour)
	var got []string
	for _, action := range p.client.Actions() {
		if list, ok := action.(clienttesting.ListActionImpl); ok && list.ListOptions.ResourceVersion != "" && action.Matches("list", "pods") {
			got = append(got, "stale list")
		} else if action.GetResource().Resource == "pods" {
			got = append(got, action.GetVerb())
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("the requests were %q, want %q", got, want)
	}
}

var fenceThenList = []string{"list", "patch", "list", "watch"}

func TestListFollowsElectionAndFence(t *testing.T) {
	for name, start := range map[string]func(context.Context, process){
		"Start":            func(ctx context.Context, p process) { p.Start(ctx.Done()) },
		"StartWithContext": func(ctx context.Context, p process) { p.StartWithContext(ctx) },
		"Run":              func(ctx context.Context, p process) { go p.Core().V1().Pods().Informer().Run(ctx.Done()) },
		"RunWithContext":   func(ctx context.Context, p process) { go p.Core().V1().Pods().Informer().RunWithContext(ctx) },
	} {
		t.Run(name+"/without an election", func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := newProcess(nil)
				start(t.Context(), p)
				p.wantRequests(t, fenceThenList...)
			})
		})
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				lease := NewLease(&lock{onWrite: succeed}, 10*time.Second, clock.RealClock{})
				p := newProcess(lease)
				start(t.Context(), p)
				p.wantRequests(t)
				_ = lease.Create(t.Context(), ours)
				p.wantRequests(t, fenceThenList...)
			})
		})
	}
}

func TestStoppedDuringTheFenceListsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newProcess(nil)
		ctx, stop := context.WithCancel(t.Context())
		p.client.PrependReactor("patch", "pods", func(clienttesting.Action) (bool, runtime.Object, error) {
			stop()
			return true, nil, ctx.Err()
		})
		p.StartWithContext(ctx)
		p.wantRequests(t, "list", "patch", "get", "patch")
	})
}

func TestPodInformerTellsAPodFromItsNamesake(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, deletions := newProcess(nil), 0
		_, err := p.Core().V1().Pods().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{DeleteFunc: func(any) { deletions++ }})
		p.StartWithContext(t.Context())
		p.wantRequests(t, fenceThenList...)
		namesake := waiting("a", func(pod *v1.Pod) { pod.UID = "new" })
		err = errors.Join(err, p.client.Tracker().Update(v1.SchemeGroupVersion.WithResource("pods"), namesake, namesake.Namespace))
		if synctest.Wait(); err != nil || deletions != 1 {
			t.Errorf("the handler saw %d deletions, with error %v; want one", deletions, err)
		}
	})
}

func TestWaitingForTheCaches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lease := NewLease(&lock{}, 10*time.Second, clock.RealClock{})
		p := newProcess(lease)
		nodes := p.Core().V1().Nodes().Informer()
		p.StartWithContext(t.Context())
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if err := p.WaitForCacheSyncWithContext(ctx).Err; err != nil || !nodes.HasSynced() {
			t.Errorf("before the election: got %v, and nodes synced=%t; want the nodes, and no wait for the pods", err, nodes.HasSynced())
		}
		_, _, _ = lease.Get(ctx)
		if p.WaitForCacheSyncWithContext(ctx).Err == nil {
			t.Error("during the election: the wait ended without the pods")
		}
	})
}
