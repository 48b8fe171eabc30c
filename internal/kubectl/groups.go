package kubectl

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"hostports.dev/scheduler/internal/admission"
	"hostports.dev/scheduler/internal/kubectl/cluster"
	"hostports.dev/scheduler/internal/ports/podports"
)

// Group is one number that pods share, and the pods that exist with it.
type Group struct {
	// Name is empty for a group whose controller has made no pod yet.
	Name    string `json:"name,omitempty"`
	Request string `json:"request"`
	// Port is 0 until a member is bound.
	Port      int                `json:"port,omitempty"`
	Count     int                `json:"count"`
	Protocols podports.Protocols `json:"protocols"`
	// HasLeader says that only the leader holds the number.
	HasLeader bool `json:"hasLeader"`
	// Holders, Told and Waiting are the names of the members that hold the number, are only told it, and have no node.
	Holders []string `json:"holders,omitempty"`
	Told    []string `json:"told,omitempty"`
	Waiting []string `json:"waiting,omitempty"`
}

func (g Group) String() string {
	text := strings.TrimSpace("The group " + g.Name)
	if g.Port == 0 {
		text += fmt.Sprintf(" has no number yet for the request %s", g.Request)
	} else {
		text += fmt.Sprintf(" has %s", podports.Assigned{Name: g.Request, Protocols: g.Protocols, Port: g.Port, Count: g.Count})
	}
	if g.HasLeader {
		text += ". Only its leader holds the number, so the others can share a node."
	} else {
		text += ". Every member holds the number, so no two can share a node."
	}
	for _, role := range []struct {
		title string
		pods  []string
	}{{"Held by", g.Holders}, {"Only told", g.Told}, {"Waiting", g.Waiting}} {
		if more := len(role.pods) - namedHolders; more > 0 {
			text += fmt.Sprintf(" %s: %s and %d more.", role.title, strings.Join(role.pods[:namedHolders], ", "), more)
		} else if len(role.pods) > 0 {
			text += fmt.Sprintf(" %s: %s.", role.title, strings.Join(role.pods, ", "))
		}
	}
	return text
}

// groupsOf returns the groups of the subject's pods. A template has those of the pods that it has made.
func (o *explainOptions) groupsOf(ctx context.Context, s *subject) (groups []Group, err error) {
	if !podports.AsksForGroup(s.pod) {
		return nil, nil
	}
	pods, err := o.podsIn(ctx, s.pod.Namespace)
	if err != nil {
		return nil, err
	}
	requests, _ := podports.Requests(s.pod) // the verdict has the error
	for _, r := range requests {
		if !r.Shared {
			continue
		}
		var names []string
		for _, pod := range pods {
			for _, number := range pod.Numbers() {
				if number.Name == r.Name && (s.own[pod.UID] != nil || s.live && pod.UID == s.pod.UID) && !slices.Contains(names, number.Group) {
					names = append(names, number.Group)
				}
			}
		}
		if len(names) == 0 {
			names = []string{r.Group}
		}
		for _, name := range names {
			groups = append(groups, newGroup(name, r, pods))
		}
	}
	return groups, nil
}

func newGroup(name string, r podports.Request, pods []*cluster.Pod) Group {
	g := Group{Name: name, Request: r.Name, Count: r.Count, Protocols: r.Protocols, HasLeader: r.HasLeader}
	if strings.HasSuffix(name, "@"+admission.TemplateUID) {
		g.Name = ""
	}
	for _, pod := range pods {
		i := slices.IndexFunc(pod.Numbers(), func(number podports.Assigned) bool { return number.Group == name && number.Name == r.Name })
		if i < 0 {
			continue
		}
		number := pod.Numbers()[i]
		if pod.Node == "" {
			g.Waiting = append(g.Waiting, pod.Name)
			continue
		}
		if g.Port, g.Count, g.Protocols = number.Port, number.Count, number.Protocols; number.Told {
			g.Told = append(g.Told, pod.Name)
		} else {
			g.Holders = append(g.Holders, pod.Name)
		}
	}
	return g
}

// podsIn lists a namespace's pods once.
func (o *explainOptions) podsIn(ctx context.Context, namespace string) ([]*cluster.Pod, error) {
	if pods, listed := o.members[namespace]; listed {
		return pods, nil
	}
	pods, err := o.reader.Pods(ctx, cluster.Query{Namespace: namespace})
	if apierrors.IsForbidden(err) {
		o.console.Warnf("you may not list pods in namespace %q, so the members of groups are not seen", namespace)
	} else if err != nil {
		return nil, err
	}
	o.members[namespace] = slices.SortedFunc(maps.Values(pods.Items), cluster.ComparePods)
	return o.members[namespace], nil
}
