package binding

import (
	"context"
	"encoding/json"
	"errors"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/component-base/metrics/testutil"

	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/scheduler/metrics"
)

var (
	errTimeout   = apierrors.NewTimeoutError("timed out", 0)
	errForbidden = apierrors.NewForbidden(v1.Resource("pods"), "a", errors.New("denied"))
	errConflict  = apierrors.NewConflict(v1.Resource("pods"), "a", errors.New("stale"))
)

// fate decides what the server does with one Binding.
type fate func(s *server, binding *v1.Binding) error

// server stores one pod, and checks preconditions as the API server does. test/faults
// runs the same cases against a real one.
type server struct {
	corev1.PodInterface
	pod   *v1.Pod
	fates []fate // the last one repeats
	sent  []*v1.Binding
	// manager is the fieldManager of the last Binding.
	manager string
	// failedGets is the number of reads that are still to fail.
	failedGets int
	// beforePatch runs once, between a fence's read and its write.
	beforePatch func()
	// undoPatches stands for admission that reverts every change of status.
	undoPatches bool
}

func newBinding(fates ...fate) (*Binding, *server) {
	pod := &v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "a", UID: "uid", ResourceVersion: "1", Annotations: map[string]string{podports.RequestPrefix + "game": "udp"}}}
	s := &server{pod: pod.DeepCopy(), fates: fates}
	return &Binding{Pods: s, Pod: pod, Node: "n1", Annotations: map[string]string{podports.RecordKey: "ours"}}, s
}

func (s *server) write(change func(*v1.Pod)) {
	version, _ := strconv.Atoi(s.pod.ResourceVersion)
	s.pod.ResourceVersion = strconv.Itoa(version + 1)
	change(s.pod)
}

func (s *server) Bind(_ context.Context, binding *v1.Binding, options metav1.CreateOptions) error {
	s.sent, s.manager = append(s.sent, binding), options.FieldManager
	return s.fates[min(len(s.sent), len(s.fates))-1](s, binding)
}

func (s *server) Get(_ context.Context, name string, _ metav1.GetOptions) (*v1.Pod, error) {
	if s.failedGets > 0 {
		s.failedGets--
		return nil, errTimeout
	}
	if s.pod == nil {
		return nil, apierrors.NewNotFound(v1.Resource("pods"), name)
	}
	return s.pod.DeepCopy(), nil
}

func (s *server) Patch(_ context.Context, _ string, _ types.PatchType, data []byte, _ metav1.PatchOptions, _ ...string) (*v1.Pod, error) {
	if before := s.beforePatch; before != nil {
		s.beforePatch = nil
		before()
	}
	var patch v1.Pod
	if err := json.Unmarshal(data, &patch); err != nil {
		return nil, err
	}
	if patch.ResourceVersion != "" && patch.ResourceVersion != s.pod.ResourceVersion {
		return nil, errConflict
	}
	if !s.undoPatches && patch.Status.String() != s.pod.Status.String() {
		s.write(func(pod *v1.Pod) { pod.Status = patch.Status })
	}
	return s.pod.DeepCopy(), nil
}

func delivered(s *server, b *v1.Binding) error {
	if s.pod == nil || s.pod.Spec.NodeName != "" || b.UID != "" && b.UID != s.pod.UID || b.ResourceVersion != "" && b.ResourceVersion != s.pod.ResourceVersion {
		return errConflict
	}
	s.write(boundTo(b.Target.Name, b.Annotations[podports.RecordKey]))
	return nil
}

func boundTo(node, record string) func(*v1.Pod) {
	return func(pod *v1.Pod) { pod.Spec.NodeName, pod.Annotations[podports.RecordKey] = node, record }
}

func refused(err error) fate { return func(*server, *v1.Binding) error { return err } }

// replyLost commits the Binding, changes the pod, and answers err.
func replyLost(err error, change func(*v1.Pod)) fate {
	return func(s *server, b *v1.Binding) error {
		_ = delivered(s, b)
		s.write(change)
		return err
	}
}

// overtaken lets another write reach the pod first.
func overtaken(change func(*v1.Pod)) fate {
	return func(s *server, b *v1.Binding) error {
		s.write(change)
		return delivered(s, b)
	}
}

func touch(*v1.Pod)         {}
func terminate(pod *v1.Pod) { pod.DeletionTimestamp = &metav1.Time{} }

func TestCommit(t *testing.T) {
	for _, tc := range []struct {
		name      string
		fates     []fate
		wantErr   string
		wantPosts int
	}{
		{"delivered", []fate{delivered}, "", 1},
		{"reply lost", []fate{replyLost(errTimeout, touch)}, "", 1},
		{"reply lost as a conflict", []fate{replyLost(errConflict, touch)}, "", 1},
		{"reply lost as a refusal", []fate{replyLost(errForbidden, touch)}, "", 1},
		{"reply lost, pod terminating", []fate{replyLost(errTimeout, terminate)}, "", 1},
		{"request lost once", []fate{refused(errTimeout), delivered}, "", 2},
		{"request always lost", []fate{refused(errTimeout)}, "timed out", maxAttempts},
		{"refused", []fate{refused(errForbidden)}, "denied", 1},
		{"harmless change", []fate{overtaken(touch), delivered}, "", 2},
		{"requests changed", []fate{overtaken(func(pod *v1.Pod) { pod.Annotations[podports.RequestPrefix+"game"] = "tcp" })}, "requests changed", 1},
		{"no room left", []fate{overtaken(func(pod *v1.Pod) { pod.Annotations["big"] = strings.Repeat("x", 255<<10) })}, "too large", 1},
		{"being deleted", []fate{overtaken(terminate)}, "being deleted", 1},
		{"deleted", []fate{func(s *server, b *v1.Binding) error { s.pod = nil; return delivered(s, b) }}, "was deleted", 1},
		{"replaced", []fate{overtaken(func(pod *v1.Pod) { pod.UID = "other" })}, "was deleted", 1},
		{"bound elsewhere", []fate{overtaken(boundTo("n2", "ours"))}, "something else", 1},
		{"bound with other ports", []fate{overtaken(boundTo("n1", "theirs"))}, "something else", 1},
	} {
		t.Run(tc.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				b, s := newBinding(tc.fates...)
				s.failedGets = 3
				err := b.Commit(t.Context())
				if (err == nil) != (tc.wantErr == "") || err != nil && !strings.Contains(err.Error(), tc.wantErr) || len(s.sent) != tc.wantPosts {
					t.Errorf("got %v after %d posts, want %q after %d", err, len(s.sent), tc.wantErr, tc.wantPosts)
				}
				for _, late := range s.sent {
					if delivered(s, late) == nil {
						t.Errorf("the Binding for version %q could still commit", late.ResourceVersion)
					}
				}
			})
		})
	}
}

func TestCommitWaitsWhileInDoubt(t *testing.T) {
	for name, doubt := range map[string]func(*server){
		"reads fail":        func(s *server) { s.failedGets = 1 << 30 },
		"writes are undone": func(s *server) { s.undoPatches = true },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				b, s := newBinding(refused(errTimeout))
				doubt(s)
				ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
				defer cancel()
				if err := b.Commit(ctx); !errors.Is(err, context.DeadlineExceeded) {
					t.Errorf("got %v, want to wait until the context ends", err)
				}
			})
		})
	}
}

func TestPodWithoutPortsIsNotFenced(t *testing.T) {
	b, s := newBinding(refused(errForbidden))
	b.Pod.Annotations, s.pod.Annotations, b.Annotations = nil, nil, nil
	if err := b.Commit(t.Context()); !errors.Is(err, errForbidden) || s.pod.ResourceVersion != "1" {
		t.Errorf("got %v, and the pod is at version %s", err, s.pod.ResourceVersion)
	}
}

func TestCommitStopsWithTheLease(t *testing.T) {
	errDeposed := errors.New("deposed")
	var lease error
	// The successor's fence arrives first; a retry would get past it.
	b, s := newBinding(overtaken(func(*v1.Pod) { lease = errDeposed }), delivered)
	b.Leader = func() (string, error) { return "me", lease }
	if err := b.Commit(t.Context()); !errors.Is(err, errDeposed) || len(s.sent) != 1 || s.manager != "hostports-leader:me" {
		t.Errorf("got %v after %d posts as %q", err, len(s.sent), s.manager)
	}
}

func TestBindingNamesThePodAndTheNode(t *testing.T) {
	b, s := newBinding(delivered)
	want := &v1.Binding{
		ObjectMeta: metav1.ObjectMeta{Name: "a", UID: "uid", ResourceVersion: "1", Annotations: b.Annotations},
		Target:     v1.ObjectReference{Kind: "Node", Name: "n1"},
	}
	if err := b.Commit(t.Context()); err != nil || !reflect.DeepEqual(s.sent[0], want) {
		t.Errorf("got %v after sending %v, want %v", err, s.sent[0], want)
	}
}

func TestPodWithOnlyStaticPortsIsFenced(t *testing.T) {
	b, s := newBinding(refused(errTimeout))
	b.Pod.Spec.Containers = []v1.Container{{Ports: []v1.ContainerPort{{HostPort: 80}}}}
	b.Pod.Annotations, b.Annotations = map[string]string{}, nil
	s.pod = b.Pod.DeepCopy()
	if err := b.Commit(t.Context()); err == nil || delivered(s, s.sent[len(s.sent)-1]) == nil {
		t.Errorf("got %v, and the last Binding could still commit", err)
	}
}

func TestReplacementOnTheSameNodeIsNotOurBind(t *testing.T) {
	b, _ := newBinding(overtaken(func(pod *v1.Pod) { pod.UID = "other"; boundTo("n1", "ours")(pod) }))
	if err := b.Commit(t.Context()); err == nil {
		t.Error("the bind of another pod of that name counted as a success")
	}
}

func TestBindingThatOvertakesTheFenceCounts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, s := newBinding(refused(errTimeout))
		s.beforePatch = func() { _ = delivered(s, s.sent[0]) }
		if err := b.Commit(t.Context()); err != nil || len(s.pod.Status.Conditions) > 0 {
			t.Errorf("got %v, and the bound pod has the conditions %v", err, s.pod.Status.Conditions)
		}
	})
}

func TestUnsettledBindsRisesWhileInDoubt(t *testing.T) {
	metrics.Register()
	synctest.Test(t, func(t *testing.T) {
		expect := func(want float64) {
			t.Helper()
			synctest.Wait()
			if got, err := testutil.GetGaugeMetricValue(metrics.UnsettledBinds); err != nil || got != want {
				t.Errorf("hostports_unsettled_binds is %v (%v), want %v", got, err, want)
			}
		}
		answer := make(chan struct{})
		for range 2 {
			b, s := newBinding(refused(errTimeout), delivered)
			s.beforePatch = func() { <-answer }
			go func() { _ = b.Commit(t.Context()) }()
		}
		expect(2)
		answer <- struct{}{}
		expect(1)
		close(answer)
		expect(0)
	})
}

func TestFirstBindingNamesTheCachedVersion(t *testing.T) {
	for name, tc := range map[string]struct {
		change    func(*v1.Pod)
		wantBound bool
	}{
		"nominated":        {func(pod *v1.Pod) { pod.Status.NominatedNodeName = "n1" }, true},
		"requests changed": {func(pod *v1.Pod) { pod.Annotations[podports.RequestPrefix+"game"] = "tcp" }, false},
		"replaced":         {func(pod *v1.Pod) { pod.UID = "other" }, false},
	} {
		t.Run(name, func(t *testing.T) {
			b, s := newBinding(delivered)
			s.write(tc.change)
			store := cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil)
			if err := store.Add(s.pod.DeepCopy()); err != nil {
				t.Fatal(err)
			}
			b.Cache = listers.NewPodLister(store)
			if err := b.Commit(t.Context()); (err == nil) != tc.wantBound || len(s.sent) != 1 {
				t.Errorf("got %v after %d posts", err, len(s.sent))
			}
		})
	}
}
