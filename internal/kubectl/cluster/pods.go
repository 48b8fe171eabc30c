package cluster

import (
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
)

// Query selects pods.
type Query struct {
	// Namespace is the user's own. With AllNamespaces it is the fallback for a
	// user who may not list pods in all namespaces.
	Namespace     string
	AllNamespaces bool
	// Selector, Node and Names each narrow the query, unless empty.
	Selector string
	Node     string
	Names    []string

	// wants narrows each pod's ports, if it is set.
	wants func(*v1.Pod, Port) bool
}

// scope returns the namespace to list.
func (q Query) scope() string {
	if q.AllNamespaces {
		return metav1.NamespaceAll
	}
	return q.Namespace
}

func (q Query) options() metav1.ListOptions {
	var terms []fields.Selector
	if q.Node != "" {
		terms = append(terms, fields.OneTermEqualSelector("spec.nodeName", q.Node))
	}
	if len(q.Names) == 1 {
		terms = append(terms, fields.OneTermEqualSelector(metav1.ObjectNameField, q.Names[0]))
	}
	return metav1.ListOptions{LabelSelector: q.Selector, FieldSelector: fields.AndSelectors(terms...).String()}
}

// Pods is the answer to a Query: the live pods that hold or request a port.
type Pods struct {
	Items map[types.UID]*Pod
	// Partial says that all namespaces were asked for, and only one could be read.
	Partial bool
	// PodsAndClaims sets ClaimsOff if the cluster has no HostPortClaim resource, and ClaimsUnseen if the user may not list all that were asked for.
	ClaimsOff, ClaimsUnseen bool

	reader  *Reader
	query   Query
	version string
	// observe is shown each pod that is listed, also one without ports.
	observe func(*v1.Pod)
}

// Pods lists the pods that q selects.
func (r *Reader) Pods(ctx context.Context, q Query) (*Pods, error) {
	p := r.newPods(q)
	return p, p.read(ctx)
}

func (r *Reader) newPods(q Query) *Pods {
	return &Pods{Items: map[types.UID]*Pod{}, reader: r, query: q, observe: func(*v1.Pod) {}}
}

func (p *Pods) read(ctx context.Context) error {
	ignore := func(_, _ *Pod) {}
	err := p.list(ctx, ignore)
	if p.query.AllNamespaces && apierrors.IsForbidden(err) {
		p.query.AllNamespaces, p.Partial = false, true
		if err = p.list(ctx, ignore); err == nil {
			p.reader.console.Warnf("you may not list pods in all namespaces, so ports held outside namespace %q are not seen", p.query.Namespace)
		}
	}
	return err
}

// list brings Items up to date in place, so that a second list needs no second copy.
func (p *Pods) list(ctx context.Context, changed func(before, after *Pod)) (err error) {
	listed := make(map[types.UID]struct{}, len(p.Items))
	// New pods are reported last, so that a port is seen to be freed before it is taken again.
	var arrived []*Pod
	p.version, err = each(ctx, p.reader, "pods", p.reader.core.Pods(p.query.scope()).List, p.query.options(), func(pod *v1.Pod) {
		listed[pod.UID] = struct{}{}
		p.observe(pod)
		if before, after := p.set(pod); before != nil {
			changed(before, after)
		} else if after != nil {
			arrived = append(arrived, after)
		}
	})
	if err != nil {
		return err
	}
	for uid, pod := range p.Items {
		if _, ok := listed[uid]; !ok {
			delete(p.Items, uid)
			changed(pod, nil)
		}
	}
	for _, pod := range arrived {
		changed(nil, pod)
	}
	return nil
}

func (p *Pods) set(pod *v1.Pod) (before, after *Pod) {
	before = p.Items[pod.UID]
	if len(p.query.Names) == 0 || slices.Contains(p.query.Names, pod.Name) {
		after = p.reader.Summarize(pod)
	}
	if after != nil && p.query.wants != nil {
		after.Ports = slices.DeleteFunc(after.Ports, func(port Port) bool { return !p.query.wants(pod, port) })
	}
	if delete(p.Items, pod.UID); after != nil {
		p.Items[pod.UID] = after
	}
	return before, after
}

// Follow keeps Items up to date. It calls changed for each pod that may have
// changed: before is nil for a new pod, and after for one that has gone. It calls done
// whenever Items is consistent, and returns once done is true or fails, or ctx ends.
func (p *Pods) Follow(ctx context.Context, changed func(before, after *Pod), done func() (bool, error)) error {
	for {
		err := p.watch(ctx, changed, done)
		if !apierrors.IsResourceExpired(err) && !apierrors.IsGone(err) {
			return err
		}
		if err := p.list(ctx, changed); err != nil {
			return err
		}
	}
}

func (p *Pods) watch(ctx context.Context, changed func(before, after *Pod), done func() (bool, error)) error {
	if ok, err := done(); ok || err != nil {
		return err
	}
	watcher, err := watchtools.NewRetryWatcherWithContext(ctx, p.version, &cache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, from metav1.ListOptions) (watch.Interface, error) {
			options := p.query.options()
			options.ResourceVersion, options.AllowWatchBookmarks = from.ResourceVersion, from.AllowWatchBookmarks
			return p.reader.core.Pods(p.query.scope()).Watch(ctx, options)
		},
	})
	if err != nil {
		return err
	}
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		pod, ok := event.Object.(*v1.Pod)
		switch {
		case !ok:
			return fmt.Errorf("watching pods: %w", apierrors.FromObject(event.Object))
		case event.Type == watch.Deleted:
			changed(p.Items[pod.UID], nil)
			delete(p.Items, pod.UID)
		default:
			changed(p.set(pod))
		}
		if ok, err := done(); ok || err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}
