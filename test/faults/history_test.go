package faults

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	coordinationv1 "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"

	"hostports.dev/scheduler/test/faults/checker"
	"hostports.dev/scheduler/test/testenv"
)

const (
	podsKey   = "/registry/pods/"
	claimsKey = "/registry/hostports.dev/hostportclaims/"
	slicesKey = "/registry/endpointslices/"
	leaseKey  = "/registry/leases/kube-system/" + leaseName
)

const sliceManager = "controller.hostports.dev"

// history feeds the checker every write of a pod, a claim or one of the controller's EndpointSlices. It reads them from etcd,
// because a watch of the API server cannot be resumed across its restart.
type history struct {
	members []*clientv3.Client // one for each etcd member

	mu       sync.Mutex
	checker  *checker.Checker
	pods     map[string]*v1.Pod // by namespace/name
	leaders  []string           // the lease's holders, in order
	releases int                // how often the lease was released
	revision int64
	err      error
	changed  chan struct{} // closed and replaced when pods changes
}

// follow records the cluster's history from now until the test ends. It watches
// every etcd member, so that it keeps up while some are paused or dead.
func follow(t testing.TB, c *testenv.Cluster) *history {
	t.Helper()
	h := &history{checker: checker.New(pools), pods: map[string]*v1.Pod{}, changed: make(chan struct{})}
	for _, member := range c.EtcdMembers {
		client, err := clientv3.New(clientv3.Config{Endpoints: []string{member.URL}, Logger: zap.NewNop()})
		testenv.Must(t, err)
		t.Cleanup(func() { _ = client.Close() })
		h.members = append(h.members, client)
	}
	var now *clientv3.GetResponse
	testenv.Eventually(t, func() (err error) {
		now, err = h.members[0].Get(t.Context(), podsKey, clientv3.WithPrefix(), clientv3.WithCountOnly())
		return err
	})
	if now.Count > 0 {
		t.Fatalf("the history starts with %d pods", now.Count)
	}
	h.revision = now.Header.Revision
	for _, member := range h.members {
		writes := member.Watch(t.Context(), "/registry/", clientv3.WithPrefix(), clientv3.WithRev(now.Header.Revision+1))
		go func() {
			for batch := range writes {
				h.apply(batch)
			}
		}()
	}
	return h
}

func (h *history) apply(batch clientv3.WatchResponse) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.err = errors.Join(h.err, batch.Err())
	known := h.revision // a batch never splits a revision
	for _, event := range batch.Events {
		if event.Kv.ModRevision <= known {
			continue // another member was quicker
		}
		h.revision = event.Kv.ModRevision
		key, isPod := strings.CutPrefix(string(event.Kv.Key), podsKey)
		claim, isClaim := strings.CutPrefix(string(event.Kv.Key), claimsKey)
		slice, isSlice := strings.CutPrefix(string(event.Kv.Key), slicesKey)
		switch deleted := event.Type == clientv3.EventTypeDelete; {
		case isPod && deleted:
			delete(h.pods, key)
			h.checker.Delete(key)
		case isPod:
			h.pods[key] = &v1.Pod{}
			h.decode(event.Kv.Value, h.pods[key])
			h.checker.Put(h.revision, h.pods[key])
		case isClaim && deleted:
			h.checker.DeleteClaim(claim)
		case isClaim:
			h.checker.PutClaim(h.revision, claim, event.Kv.Value)
		case isSlice && deleted:
			h.checker.DeleteSlice(slice)
		case isSlice:
			var object discoveryv1.EndpointSlice
			if h.decode(event.Kv.Value, &object); object.Labels[discoveryv1.LabelManagedBy] == sliceManager {
				h.checker.PutSlice(h.revision, &object)
			}
		case key == leaseKey && !deleted:
			var lease coordinationv1.Lease
			h.decode(event.Kv.Value, &lease)
			if holder := lease.Spec.HolderIdentity; holder != nil && *holder != "" {
				if len(h.leaders) == 0 || h.leaders[len(h.leaders)-1] != *holder {
					h.leaders = append(h.leaders, *holder)
					h.checker.NewLeader(h.revision)
				}
			} else {
				h.releases++
			}
		}
	}
	close(h.changed)
	h.changed = make(chan struct{})
}

func (h *history) decode(value []byte, into runtime.Object) {
	h.err = errors.Join(h.err, runtime.DecodeInto(scheme.Codecs.UniversalDeserializer(), value, into))
}

// await returns once done accepts the pod, which is nil while it does not exist,
// and the number of binds so far. It returns false if ctx ends first.
func (h *history) await(ctx context.Context, name string, done func(pod *v1.Pod, binds int) bool) bool {
	for {
		h.mu.Lock()
		pod, binds, changed := h.pods[namespace+"/"+name], h.checker.Binds, h.changed
		h.mu.Unlock()
		if done(pod, binds) {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		}
	}
}

// reach returns once the history has the write that made resourceVersion.
func (h *history) reach(ctx context.Context, resourceVersion string) {
	revision, _ := strconv.ParseInt(resourceVersion, 10, 64) // with etcd, it is a revision
	h.await(ctx, "", func(*v1.Pod, int) bool {
		h.mu.Lock()
		defer h.mu.Unlock()
		return h.revision >= revision
	})
}

// totals is what a history has shown so far.
type totals struct {
	checker.Counts
	leaders, releases int
	violations        []checker.Violation
}

func (h *history) totals() totals {
	h.mu.Lock()
	defer h.mu.Unlock()
	return totals{h.checker.Counts, len(h.leaders), h.releases, slices.Clone(h.checker.Violations)}
}

// misleading returns an error while a ready endpoint leads to another pod's port.
func (h *history) misleading() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	found := h.checker.Misleading()
	return unless(len(found) == 0, "%q", found)
}

// meeting returns an error while an unadmitted pod and another have one port, and neither has been stopped.
func (h *history) meeting() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	found := h.checker.Meeting()
	return unless(len(found) == 0, "%q", found)
}

// assigned returns the node and the first port of some pod's request game in TCP, if any pod has one.
func (h *history) assigned() (node string, port int32, found bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, pod := range h.pods {
		number, err := strconv.Atoi(pod.Annotations["port.hostports.dev/game"])
		if err == nil && pod.Spec.NodeName != "" && strings.Contains(pod.Annotations["request.hostports.dev/game"], "tcp") {
			return pod.Spec.NodeName, int32(number), true
		}
	}
	return "", 0, false
}

// leader returns the lease's latest holder, or "" if it has had none.
func (h *history) leader() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.leaders) == 0 {
		return ""
	}
	return h.leaders[len(h.leaders)-1]
}

// violations returns the checker's findings once it has seen every write made before the call.
func (h *history) violations(t testing.TB) []checker.Violation {
	t.Helper()
	var mark *clientv3.PutResponse
	testenv.Eventually(t, func() (err error) {
		ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
		defer cancel()
		mark, err = h.members[0].Put(ctx, "/registry/history-mark", "")
		return err
	})
	testenv.Eventually(t, func() error {
		h.mu.Lock()
		defer h.mu.Unlock()
		testenv.Must(t, h.err)
		if h.revision < mark.Header.Revision {
			return fmt.Errorf("the history is at revision %d of %d", h.revision, mark.Header.Revision)
		}
		return nil
	})
	return h.totals().violations
}

func (h *history) wantClean(t testing.TB) {
	t.Helper()
	if found := h.violations(t); len(found) > 0 {
		t.Fatalf("the checker found %d violations: %v", len(found), found[:min(len(found), 10)])
	}
}

func (h *history) wantBroken(t testing.TB, rule checker.Rule) {
	t.Helper()
	found := h.violations(t)
	if len(found) != 1 || found[0].Rule != rule {
		t.Fatalf("the checker found %v, want the rule %q broken once", found, rule)
	}
	t.Logf("as expected: %s", found[0])
}
