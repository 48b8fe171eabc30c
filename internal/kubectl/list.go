package kubectl

import (
	"cmp"
	"context"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"

	"hostports.dev/scheduler/internal/kubectl/cluster"
	"hostports.dev/scheduler/internal/kubectl/output"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/ports/portset"
)

// Holder is an item of "list": one port or block, and the pod that holds it.
type Holder struct {
	// Event is set under --watch.
	Event         watch.EventType    `json:"event,omitempty"`
	Node          string             `json:"node"`
	Port          int                `json:"port"`
	Count         int                `json:"count"`
	Protocols     podports.Protocols `json:"protocols"`
	HostIP        string             `json:"hostIP,omitempty"`
	Namespace     string             `json:"namespace"`
	Pod           string             `json:"pod"`
	Name          string             `json:"name,omitempty"`
	Source        podports.Source    `json:"source"`
	Pool          string             `json:"pool,omitempty"`
	ContainerPort int                `json:"containerPort,omitempty"`
	Phase         cluster.Phase      `json:"phase"`
	Symmetric     bool               `json:"symmetric,omitempty"`
	Keep          bool               `json:"keep,omitempty"`
	// ClashesWith has the other pods that hold the port on the same node, as NAMESPACE/NAME.
	ClashesWith []string `json:"clashesWith,omitempty"`
}

func newHolder(pod *cluster.Pod, port cluster.Port) Holder {
	h := Holder{
		Node: pod.Node, Port: int(port.Ports.First), Count: port.Ports.Len(), Protocols: port.Protocols,
		Namespace: pod.Namespace, Pod: pod.Name, Name: port.Name, Source: port.Source, Pool: port.Pool, Phase: pod.Phase,
		Symmetric: port.Symmetric, Keep: port.Keep,
	}
	if port.Source == cluster.Requested {
		h.Count = 0
	}
	if port.Address.IsValid() {
		h.HostIP = port.Address.String()
	}
	if !pod.HostNetwork {
		h.ContainerPort = port.ContainerPort
	}
	return h
}

func (h Holder) ports() string {
	if h.Count == 0 {
		return ""
	}
	ports := portset.Span(h.Port, h.Count).String() + "/" + h.Protocols.String()
	if h.HostIP == "" {
		return ports
	}
	return net.JoinHostPort(h.HostIP, ports)
}

type listOptions struct {
	*session
	query  cluster.Query
	output output.Options
	watch  bool

	clashes cluster.Clashes
}

func newList(s *session) *cobra.Command {
	o := &listOptions{session: s}
	cmd := &cobra.Command{
		Use:     "list [POD... | service/NAME]",
		Aliases: []string{"ls"},
		Short:   "Show who holds which port on which node",
		Example: `  kubectl hostports list -A --node worker-1
  kubectl hostports list -l app=game --watch`,
		RunE: s.connected(o.run),
	}
	addQueryFlags(cmd, s, &o.query)
	addOutputFlags(cmd, &o.output)
	cmd.Flags().BoolVarP(&o.watch, "watch", "w", false, "After listing, follow changes")
	return cmd
}

func (o *listOptions) holder(pod *cluster.Pod, port cluster.Port) Holder {
	h := newHolder(pod, port)
	h.ClashesWith = o.clashes.With(pod, port)
	return h
}

func (o *listOptions) columns() []output.Column[Holder] {
	columns := []output.Column[Holder]{
		{Header: "EVENT", Cell: func(h Holder) string { return string(h.Event) }},
		{Header: "NODE", Cell: func(h Holder) string { return h.Node }},
		{Header: "PORTS", Cell: Holder.ports},
		{Header: "NAMESPACE", Cell: func(h Holder) string { return h.Namespace }, Wide: !o.query.AllNamespaces},
		{Header: "POD", Cell: func(h Holder) string { return h.Pod }},
		{Header: "NAME", Cell: func(h Holder) string { return h.Name }},
		{Header: "SOURCE", Cell: func(h Holder) string { return string(h.Source) }},
		{Header: "PHASE", Cell: func(h Holder) string { return string(h.Phase) }},
		{Header: "POOL", Cell: func(h Holder) string { return h.Pool }, Wide: true},
		{Header: "CONTAINER-PORT", Wide: true, Cell: func(h Holder) string {
			if h.ContainerPort == 0 {
				return ""
			}
			return strconv.Itoa(h.ContainerPort)
		}},
	}
	if len(o.clashes) > 0 {
		columns = append(columns, output.Column[Holder]{Header: clashHeader, Cell: func(h Holder) string { return strings.Join(h.ClashesWith, ",") }})
	}
	if !o.watch {
		return columns[1:]
	}
	return columns
}

func (o *listOptions) run(ctx context.Context, args []string) error {
	if err := o.completeQuery(ctx, &o.query, args); err != nil {
		return err
	}
	list := o.reader.PodsAndClaims
	if o.watch {
		list = o.reader.Pods
	}
	pods, err := list(ctx, o.query)
	if err != nil {
		return err
	}
	if o.clashes, err = o.findClashes(ctx, pods); err != nil {
		return err
	}
	if o.watch {
		return o.follow(ctx, pods)
	}
	if err := requireNamed(o.query, pods); err != nil {
		return err
	}
	held := byNodeAndPort(pods)
	if len(held) == 0 {
		o.reportNone(o.query, o.output)
	}
	err = output.List(o.Out, o.output, o.columns(), func(yield func(Holder) bool) {
		for _, h := range held {
			if !yield(o.holder(h.pod, *h.port)) {
				return
			}
		}
	})
	return cmp.Or(err, incompleteIf(pods.Partial))
}

// heldPort stands in for a Holder while all are sorted. It takes a tenth of the memory.
type heldPort struct {
	pod  *cluster.Pod
	port *cluster.Port
}

func byNodeAndPort(pods *cluster.Pods) []heldPort {
	var held []heldPort
	for _, pod := range pods.Items {
		for i := range listed(pod) {
			held = append(held, heldPort{pod, &pod.Ports[i]})
		}
	}
	slices.SortFunc(held, func(a, b heldPort) int {
		if a.pod.Node != b.pod.Node {
			return cluster.CompareNames(a.pod.Node, b.pod.Node)
		}
		return cmp.Or(cmp.Compare(a.port.Ports.First, b.port.Ports.First), cmp.Compare(a.port.Protocols, b.port.Protocols),
			a.port.Address.Compare(b.port.Address), cluster.ComparePods(a.pod, b.pod))
	})
	return held
}

// listed returns a bound pod's ports, and any requests that it was bound without.
func listed(pod *cluster.Pod) []cluster.Port {
	if pod == nil || pod.Node == "" {
		return nil
	}
	return pod.Ports
}

func (o *listOptions) follow(ctx context.Context, pods *cluster.Pods) error {
	printer := output.NewPrinter(o.Out, o.output, o.columns())
	var printErr error
	emit := func(event watch.EventType, pod *cluster.Pod, port cluster.Port) {
		h := o.holder(pod, port)
		h.Event = event
		printErr = cmp.Or(printErr, printer.Print(h))
	}
	for _, h := range byNodeAndPort(pods) {
		emit(watch.Added, h.pod, *h.port)
	}
	o.clashes = nil // the watch does not see the other pods go
	return pods.Follow(ctx, func(before, after *cluster.Pod) {
		had, has := listed(before), listed(after)
		was, is := sets.New(had...), sets.New(has...)
		for _, port := range had {
			if !is.Has(port) {
				emit(watch.Deleted, before, port)
			}
		}
		for _, port := range has {
			if !was.Has(port) {
				emit(watch.Added, after, port)
			} else if before.Phase != after.Phase {
				emit(watch.Modified, after, port)
			}
		}
	}, func() (bool, error) { return false, cmp.Or(printErr, printer.Flush()) })
}
