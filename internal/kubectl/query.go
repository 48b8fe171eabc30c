package kubectl

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"hostports.dev/scheduler/internal/kubectl/cluster"
	"hostports.dev/scheduler/internal/kubectl/output"
)

func addQueryFlags(cmd *cobra.Command, s *session, q *cluster.Query) {
	cmd.Flags().BoolVarP(&q.AllNamespaces, "all-namespaces", "A", false, "Select pods in all namespaces")
	cmd.Flags().StringVarP(&q.Selector, "selector", "l", "", "Select pods by label")
	cmd.Flags().StringVar(&q.Node, "node", "", "Select the pods on this node")
	complete(cmd, "node", s.completeNames("nodes"))
	cmd.ValidArgsFunction = s.completeNames("pods")
}

// completeQuery adds the command's arguments to q.
func (s *session) completeQuery(ctx context.Context, q *cluster.Query, args []string) error {
	if len(args) > 0 && (q.AllNamespaces || q.Selector != "") {
		return errors.New("pods cannot be named together with --all-namespaces or --selector")
	}
	q.Namespace = s.namespace
	for _, arg := range args {
		if kind, name, ok := strings.Cut(arg, "/"); !ok {
			q.Names = append(q.Names, arg)
		} else if kind = strings.ToLower(kind); kind == "pod" || kind == "pods" || kind == "po" {
			q.Names = append(q.Names, name)
		} else if kind != "service" && kind != "services" && kind != "svc" {
			return fmt.Errorf("%q is not a pod or a Service: select a workload's pods with --selector, and a namespace with --namespace", arg)
		} else if len(args) > 1 {
			return fmt.Errorf("%q cannot be named together with anything else", arg)
		} else if err := s.reader.SelectService(ctx, q, name); err != nil {
			return err
		}
	}
	return nil
}

// requireNamed fails if a pod that q names is not among pods.
func requireNamed(q cluster.Query, pods *cluster.Pods) error {
	missing := slices.Clone(q.Names)
	for _, pod := range pods.Items {
		missing = slices.DeleteFunc(missing, func(name string) bool { return name == pod.Name })
	}
	if len(missing) > 0 {
		return fmt.Errorf("namespace %q has no live pod %q with host ports", q.Namespace, missing[0])
	}
	return nil
}

func (s *session) reportNone(q cluster.Query, options output.Options) {
	switch {
	case options.Format == output.JSON || options.Format == output.YAML:
	case q.AllNamespaces:
		s.console.Printf("No host ports found.")
	default:
		s.console.Printf("No host ports found in %s namespace.", q.Namespace)
	}
}

// clashHeader heads a column that a table has only if one of its pods has a clash.
const clashHeader = "CLASHES-WITH"

func (s *session) findClashes(ctx context.Context, pods *cluster.Pods) (cluster.Clashes, error) {
	clashes, err := pods.Clashes(ctx)
	if len(clashes) > 0 {
		s.console.Warnf("%d pod(s) share a host port with another pod on their node, which may answer in their place: delete one of the two", len(clashes))
	}
	return clashes, err
}
