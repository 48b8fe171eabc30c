// Package pools owns the table of pools that serve requests, whether they come
// from the scheduler's configuration or from HostPortPool objects.
package pools

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"hostports.dev/scheduler/internal/ports/portset"
	"hostports.dev/scheduler/pkg/apis/config"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
)

// ephemeral is the range from which outgoing connections take their ports: the default of
// Linux's net.ipv4.ip_local_port_range.
var ephemeral = portset.MustParse("32768-60999")

// Pool is a parsed pool. It is never changed.
type Pool struct {
	Name  string
	Ports portset.Set

	nodes, namespaces labels.Selector // nil selects all
}

// HasNodeSelector reports whether the pool is limited to nodes with certain labels.
func (p *Pool) HasNodeSelector() bool { return p.nodes != nil }

// SelectsNode reports whether a node with these labels offers the pool.
func (p *Pool) SelectsNode(nodeLabels map[string]string) bool {
	return p.nodes == nil || p.nodes.Matches(labels.Set(nodeLabels))
}

// SelectsNamespace reports whether pods in a namespace with these labels may use the pool.
func (p *Pool) SelectsNamespace(namespaceLabels map[string]string) bool {
	return p.namespaces == nil || p.namespaces.Matches(labels.Set(namespaceLabels))
}

// Warning returns advice on a pool that is valid but risky, or "".
func (p *Pool) Warning() string {
	shared := p.Ports.Intersect(ephemeral)
	if shared.IsEmpty() {
		return ""
	}
	return fmt.Sprintf("ports %s are in Linux's ephemeral range, where an outgoing connection can take them: list them in the sysctl net.ipv4.ip_local_reserved_ports on every node", shared)
}

// Rejection says why a HostPortPool object does not serve.
type Rejection struct {
	// Reason is a reason of the Ready condition.
	Reason  string
	Message string
}

// Table is the set of pools that serve requests. They share no port. It is never changed.
type Table struct {
	serving  []*Pool
	rejected map[string]Rejection
	err      error
}

// ErrNoCRD says that the cluster cannot have HostPortPool objects.
var ErrNoCRD = errors.New("the HostPortPool CRD is missing or being deleted: install it again, together with the pools")

// Unavailable returns the table for pools that cannot be read because of err. No pool serves.
func Unavailable(err error) *Table { return &Table{err: err} }

// Err returns the error that was given to Unavailable, or nil for any other table.
func (t *Table) Err() error { return t.err }

// Serving returns the pools that serve. The caller must not change the slice.
func (t *Table) Serving() []*Pool { return t.serving }

// Get returns the serving pool of that name, or nil.
func (t *Table) Get(name string) *Pool {
	for _, pool := range t.serving {
		if pool.Name == name {
			return pool
		}
	}
	return nil
}

// Rejected says why the object of that name does not serve. It returns false if
// the object serves or does not exist.
func (t *Table) Rejected(name string) (Rejection, bool) {
	rejection, ok := t.rejected[name]
	return rejection, ok
}

// Containing returns the oldest serving pool that has any of the ports, or nil.
func (t *Table) Containing(ports portset.Set) *Pool {
	for _, pool := range t.serving {
		if slices.ContainsFunc(ports.Ranges(), pool.Ports.Overlaps) {
			return pool
		}
	}
	return nil
}

// New returns the pools that serve under arguments that have passed Validate. With poolSource
// Config they are the arguments' own. With API they are the objects that are valid,
// and of two that overlap, the older.
func New(args *config.HostPortsArgs, objects []*v1alpha1.HostPortPool) *Table {
	t, nodePorts := &Table{rejected: map[string]Rejection{}}, portset.MustParse(*args.NodePortRange)
	if args.PoolSource == config.PoolSourceConfig {
		for i := range args.Pools {
			t.add(args.Pools[i].Name, &args.Pools[i].PoolSpec, nodePorts)
		}
		return t
	}
	for _, object := range slices.SortedFunc(slices.Values(objects), olderFirst) {
		t.add(object.Name, &object.Spec, nodePorts)
	}
	return t
}

func olderFirst(a, b *v1alpha1.HostPortPool) int {
	return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
}

func (t *Table) add(name string, spec *v1alpha1.PoolSpec, nodePorts portset.Set) {
	pool, err := Parse(name, spec, nodePorts)
	if err != nil {
		t.rejected[name] = Rejection{v1alpha1.ReasonInvalid, err.Error()}
	} else if older := t.Containing(pool.Ports); older != nil {
		t.rejected[name] = Rejection{v1alpha1.ReasonOverlaps, fmt.Sprintf("ports %s belong to the older pool %q: change the ports of either", older.Ports.Intersect(pool.Ports), older.Name)}
	} else {
		t.serving = append(t.serving, pool)
	}
}

// Parse checks one pool, alone and against the cluster's NodePort range.
func Parse(name string, spec *v1alpha1.PoolSpec, nodePorts portset.Set) (*Pool, error) {
	if errs := append(v1alpha1.ValidateName(name, field.NewPath("metadata", "name")), spec.Validate(nodePorts, field.NewPath("spec"))...); len(errs) > 0 {
		return nil, errs.ToAggregate()
	}
	return parse(name, spec)
}

func parse(name string, spec *v1alpha1.PoolSpec) (*Pool, error) {
	ports, portsErr := portset.Parse(spec.Ports)
	nodes, nodesErr := selector(spec.NodeSelector)
	namespaces, namespacesErr := selector(spec.NamespaceSelector)
	return &Pool{Name: name, Ports: ports, nodes: nodes, namespaces: namespaces}, errors.Join(portsErr, nodesErr, namespacesErr)
}

func selector(s *metav1.LabelSelector) (labels.Selector, error) {
	if s == nil {
		return nil, nil
	}
	return metav1.LabelSelectorAsSelector(s)
}
