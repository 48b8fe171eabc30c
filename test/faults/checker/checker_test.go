package checker

import (
	"fmt"
	"go/build"
	"slices"
	"strconv"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

type step func(c *Checker, revision int64)

type edit func(*v1.Pod)

func put(name string, edits ...edit) step {
	return func(c *Checker, revision int64) {
		pod := &v1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name, UID: types.UID(name), Annotations: map[string]string{}},
			Spec:       v1.PodSpec{NodeName: "n1", SchedulerName: ourScheduler},
		}
		for _, e := range edits {
			e(pod)
		}
		c.Put(revision, pod)
	}
}

func remove(name string) step { return func(c *Checker, _ int64) { c.Delete("ns/" + name) } }

// given adds a request named p, and an answer whose parts agree with each other.
func given(request string, first, count int, protocols ...string) edit {
	return func(pod *v1.Pod) {
		pod.Annotations[requestPrefix+"p"] = request
		pod.Annotations[portPrefix+"p"] = strconv.Itoa(first)
		pod.Annotations[lastPortPrefix+"p"] = strconv.Itoa(first + count - 1)
		pod.Annotations[addressKey] = "192.0.2.1"
		pod.Annotations[recordKey] = fmt.Sprintf(`{"version":1,"uid":%q,"node":%q,"ports":[{"name":"p","pool":"default","protocols":["%s"],"port":%d,"count":%d}]}`,
			pod.UID, pod.Spec.NodeName, strings.Join(protocols, `","`), first, count)
	}
}

func static(hostIP string) edit {
	return func(pod *v1.Pod) {
		pod.Spec.Containers = []v1.Container{{Ports: []v1.ContainerPort{{HostPort: 7000, HostIP: hostIP}}}}
	}
}

func initContainer(policy *v1.ContainerRestartPolicy) edit {
	return func(pod *v1.Pod) {
		pod.Spec.InitContainers = []v1.Container{{RestartPolicy: policy, Ports: []v1.ContainerPort{{HostPort: 7000}}}}
	}
}

func on(node string) edit             { return func(pod *v1.Pod) { pod.Spec.NodeName = node } }
func annotate(key, value string) edit { return func(pod *v1.Pod) { pod.Annotations[key] = value } }
func finished(pod *v1.Pod)            { pod.Status.Phase = v1.PodSucceeded }
func running(pod *v1.Pod)             { pod.Status.Phase = v1.PodRunning }
func foreign(pod *v1.Pod)             { pod.Spec.SchedulerName = v1.DefaultSchedulerName }
func terminating(pod *v1.Pod)         { pod.DeletionTimestamp = &metav1.Time{} }
func copied(pod *v1.Pod)              { pod.UID = "other" }

func TestReplay(t *testing.T) {
	tcp := given("tcp", 7000, 1, "TCP")
	block := given("tcp,count=3", 7000, 3, "TCP")
	for _, tc := range []struct {
		name    string
		history []step
		want    Rule
	}{
		{"one port twice", []step{put("a", tcp), put("b", tcp)}, Overlap},
		{"an overlap that later ends", []step{put("a", tcp), put("b", tcp), remove("a")}, Overlap},
		{"another node", []step{put("a", tcp), put("b", on("n2"), tcp)}, ""},
		{"another protocol", []step{put("a", tcp), put("b", given("udp", 7000, 1, "UDP"))}, ""},
		{"one protocol of two", []step{put("a", tcp), put("b", given("udp+tcp", 7000, 1, "TCP", "UDP"))}, Overlap},
		{"a block's last port", []step{put("a", block), put("b", given("tcp", 7002, 1, "TCP"))}, Overlap},
		{"just past a block", []step{put("a", block), put("b", given("tcp", 7003, 1, "TCP"))}, ""},
		{"reuse after deletion", []step{put("a", tcp), remove("a"), put("b", tcp)}, ""},
		{"reuse after finishing", []step{put("a", tcp), put("a", tcp, finished), put("b", tcp)}, ""},
		{"reuse while terminating", []step{put("a", tcp), put("a", tcp, terminating), put("b", tcp)}, Overlap},
		{"an unbound pod holds nothing", []step{put("a", tcp, on("")), put("b", tcp)}, ""},
		{"static on dynamic", []step{put("a", tcp), put("b", static("192.0.2.1"))}, Overlap},
		{"static on the pod's own dynamic", []step{put("a", tcp, static(""))}, Overlap},
		{"another scheduler's on dynamic", []step{put("a", tcp), put("b", foreign, static(""))}, Met},
		{"dynamic on another scheduler's", []step{put("a", foreign, static("192.0.2.1")), put("b", tcp)}, Met},
		{"static on another scheduler's", []step{put("a", foreign, static("")), put("b", static(""))}, ""},
		{"two addresses", []step{put("a", static("192.0.2.1")), put("b", static("192.0.2.2"))}, ""},
		{"two spellings", []step{put("a", static("2001:db8::1")), put("b", static("2001:DB8:0::1"))}, Overlap},
		{"0.0.0.0 and IPv6", []step{put("a", static("0.0.0.0")), put("b", static("2001:db8::1"))}, Overlap},
		{":: and IPv6", []step{put("a", static("2001:db8::1")), put("b", static("::"))}, Overlap},
		{":: and IPv4", []step{put("a", static("::")), put("b", static("192.0.2.1"))}, ""},
		{"a sidecar", []step{put("a", initContainer(new(v1.ContainerRestartPolicyAlways))), put("b", tcp)}, Overlap},
		{"an ordinary init container", []step{put("a", initContainer(nil)), put("b", tcp)}, ""},
		{"no answer", []step{put("a", annotate(requestPrefix+"p", "tcp"))}, Incomplete},
		{"one answer of two", []step{put("a", tcp, annotate(requestPrefix+"q", "udp"))}, Incomplete},
		{"a short block", []step{put("a", given("tcp,count=3", 7000, 2, "TCP"))}, Incomplete},
		{"a wrong last port", []step{put("a", block, annotate(lastPortPrefix+"p", "7001"))}, Incomplete},
		{"a missing protocol", []step{put("a", given("tcp+udp", 7000, 1, "TCP"))}, Incomplete},
		{"a missing container port", []step{put("a", given("80/tcp", 7000, 1, "TCP"))}, Incomplete},
		{"not aligned", []step{put("a", given("tcp,align=2", 7001, 1, "TCP"))}, Incomplete},
		{"not the exact port", []step{put("a", given("tcp,port=7001", 7000, 1, "TCP"))}, Incomplete},
		{"past the pool's end", []step{put("a", given("tcp,count=2", 7009, 2, "TCP"))}, Incomplete},
		{"no address", []step{put("a", tcp, annotate(addressKey, ""))}, Incomplete},
		{"a record of another port", []step{put("a", tcp, annotate(portPrefix+"p", "7001"))}, Incomplete},
		{"a record of another pod", []step{put("a", tcp, copied)}, Incomplete},
		{"a record of another node", []step{put("a", tcp, on("n2"))}, Incomplete},
		{"ports that move", []step{put("a", tcp), put("a", given("tcp", 7001, 1, "TCP"))}, Changed},
	} {
		t.Run(tc.name, func(t *testing.T) {
			c := New(map[string]Pool{"default": {First: 7000, Last: 7009}})
			for i, s := range tc.history {
				s(c, int64(i))
			}
			if tc.want == "" && len(c.Violations) > 0 || tc.want != "" && (len(c.Violations) != 1 || c.Violations[0].Rule != tc.want) {
				t.Errorf("got %v, want %q", c.Violations, tc.want)
			}
		})
	}
}

func TestCountsEachBindOnce(t *testing.T) {
	c := New(nil)
	for i, s := range []step{put("a", on("")), put("a"), put("a", terminating), remove("a"), put("a", copied, static(""))} {
		s(c, int64(i))
	}
	if c.Binds != 2 || c.BindsWithPorts != 1 {
		t.Errorf("got %d binds, %d with ports; want 2 and 1", c.Binds, c.BindsWithPorts)
	}
}

func TestSharesNoCodeWithTheProduct(t *testing.T) {
	pkg, err := build.ImportDir(".", 0)
	if err != nil {
		t.Fatal(err)
	}
	if slices.ContainsFunc(pkg.Imports, func(path string) bool { return strings.HasPrefix(path, "hostports.dev/") }) {
		t.Errorf("the checker imports %v", pkg.Imports)
	}
}

func TestClaimAndEndpointRules(t *testing.T) {
	claim := func(node string, port int) step {
		return func(c *Checker, revision int64) {
			c.PutClaim(revision, "ns/a", fmt.Appendf(nil, `{"spec":{"node":%q,"ports":[{"name":"p","protocols":["TCP"],"port":%d,"count":1}]}}`, node, port))
		}
	}
	elect, giveUp := func(c *Checker, revision int64) { c.NewLeader(revision) }, func(c *Checker, _ int64) { c.DeleteClaim("ns/a") }
	kept, rival := put("a", given("tcp,keep", 7000, 1, "TCP")), put("b", given("tcp", 7000, 1, "TCP"))
	runs, moved := put("a", given("tcp,keep", 7000, 1, "TCP"), running), put("a", given("tcp,keep", 7001, 1, "TCP"))
	publish := func(ready bool) step {
		return func(c *Checker, revision int64) {
			c.PutSlice(revision, &discoveryv1.EndpointSlice{
				Ports:     []discoveryv1.EndpointPort{{Port: new(int32(7000)), Protocol: new(v1.ProtocolTCP)}},
				Endpoints: []discoveryv1.Endpoint{{NodeName: new("n1"), Conditions: discoveryv1.EndpointConditions{Ready: &ready}}},
			})
		}
	}
	withdraw, waits := func(c *Checker, _ int64) { c.DeleteSlice("/") }, put("b", on(""))
	for name, c := range map[string]struct {
		steps []step
		want  []Rule
	}{
		"its own pod returns":               {[]step{kept, claim("n1", 7000), remove("a"), elect, kept}, nil},
		"another takes the port":            {[]step{kept, claim("n1", 7000), remove("a"), elect, rival}, []Rule{Taken}},
		"the leader may not have seen it":   {[]step{kept, elect, claim("n1", 7000), remove("a"), rival}, nil},
		"the last leader may have bound it": {[]step{kept, claim("n1", 7000), remove("a"), put("b", on("")), elect, rival}, nil},
		"it was given up":                   {[]step{kept, claim("n1", 7000), remove("a"), elect, giveUp, rival}, nil},
		"its pod has moved":                 {[]step{kept, claim("n1", 7000), remove("a"), elect, moved, rival}, nil},
		"it ran, and has no claim yet":      {[]step{kept, runs, remove("a"), rival}, []Rule{GivenAway}},
		"its bind was in doubt":             {[]step{put("a", annotate(requestPrefix+"p", "tcp,keep"), on("")), remove("a"), claim("n1", 7000), claim("n2", 7000)}, []Rule{Unfounded}},
		"it never ran":                      {[]step{kept, remove("a"), rival}, nil},
		"it ran under the last leader":      {[]step{kept, runs, remove("a"), elect, rival}, nil},
		"it ran and was given up":           {[]step{kept, runs, remove("a"), giveUp, rival}, nil},
		"it ran and has moved":              {[]step{kept, runs, remove("a"), moved, rival}, nil},
		"a ready endpoint leads there":      {[]step{publish(true), elect, publish(true), waits, rival}, []Rule{Misled}},
		"one that is not ready":             {[]step{publish(false), elect, waits, rival}, nil},
		"one that was withdrawn":            {[]step{publish(true), elect, withdraw, waits, rival}, nil},
		"one that may not have been seen":   {[]step{elect, publish(true), waits, rival}, nil},
		"another port":                      {[]step{kept, claim("n1", 7001)}, []Rule{Unfounded}},
		"another node":                      {[]step{kept, claim("n2", 7000)}, []Rule{Unfounded}},
		"no option keep":                    {[]step{put("a", given("tcp", 7000, 1, "TCP")), claim("n1", 7000)}, []Rule{Unfounded}},
	} {
		checker := New(map[string]Pool{"default": {7000, 7009}})
		for i, step := range c.steps {
			step(checker, int64(i+1))
		}
		if !slices.EqualFunc(checker.Violations, c.want, func(v Violation, rule Rule) bool { return v.Rule == rule }) {
			t.Errorf("%s: got %v, want %v", name, checker.Violations, c.want)
		}
	}
}

// inTeam is given for a member of a group.
func inTeam(team, options string, port int) edit {
	return func(pod *v1.Pod) {
		given("tcp,group=team"+options, port, 1, "TCP")(pod)
		pod.Labels = map[string]string{"team": team, "role": pod.Name}
		told := options != "" && pod.Name != "a"
		pod.Annotations[recordKey] = strings.Replace(pod.Annotations[recordKey], `"count"`, fmt.Sprintf(`"group":"team=%s","told":%t,"count"`, team, told), 1)
	}
}

func TestGroupAndLatecomerRules(t *testing.T) {
	const led = ",leader=role:a"
	blue, other, tcp := inTeam("blue", "", 7000), put("b", on("n2"), inTeam("blue", "", 7001)), given("tcp", 7000, 1, "TCP")
	unadmitted := func(pod *v1.Pod) {
		foreign(pod)
		static("")(pod)
		pod.Labels = map[string]string{UnadmittedLabel: "true"}
	}
	rejected := func(pod *v1.Pod) { pod.Status.Conditions = []v1.PodCondition{{Reason: "HostPortTaken"}} }
	for name, c := range map[string]struct {
		steps   []step
		want    []Rule
		meeting int
	}{
		"one number":                   {steps: []step{put("a", blue), put("b", on("n2"), blue)}},
		"two numbers":                  {steps: []step{put("a", blue), other}, want: []Rule{Split}},
		"two, and one member is told":  {steps: []step{put("a", inTeam("blue", led, 7000)), put("b", inTeam("blue", led, 7001))}, want: []Rule{Split}},
		"two, and one is terminating":  {steps: []step{put("a", blue), put("a", blue, terminating), other}, want: []Rule{Split}},
		"another after the last left":  {steps: []step{put("a", blue), remove("a"), other}},
		"another after all finished":   {steps: []step{put("a", blue), put("a", blue, finished), other}},
		"another group":                {steps: []step{put("a", inTeam("red", "", 7000)), other}},
		"another namespace":            {steps: []step{put("a", blue, func(pod *v1.Pod) { pod.Namespace = "other" }), other}},
		"two holders on a node":        {steps: []step{put("a", blue), put("b", blue)}, want: []Rule{Overlap}},
		"a told member holds nothing":  {steps: []step{put("a", inTeam("blue", led, 7000)), put("b", inTeam("blue", led, 7000))}},
		"the leader is only told":      {steps: []step{put("b", inTeam("blue", led, 7000), func(pod *v1.Pod) { pod.Labels["role"] = "a" })}, want: []Rule{Incomplete}},
		"a latecomer is left to run":   {steps: []step{put("a", tcp), put("b", unadmitted)}, meeting: 1},
		"a latecomer is stopped":       {steps: []step{put("a", tcp), put("b", unadmitted), put("b", unadmitted, rejected)}},
		"an admitted one is stopped":   {steps: []step{put("a", tcp), put("b", foreign, static("")), put("b", foreign, static(""), rejected)}, want: []Rule{Met}},
		"the holder is stopped":        {steps: []step{put("a", tcp), put("b", unadmitted), put("a", tcp, rejected)}, want: []Rule{Evicted}},
		"our pod is second, and stops": {steps: []step{put("b", unadmitted), put("a", tcp), put("a", tcp, rejected)}},
	} {
		checker := New(map[string]Pool{"default": {7000, 7009}})
		for i, step := range c.steps {
			step(checker, int64(i+1))
		}
		if !slices.EqualFunc(checker.Violations, c.want, func(v Violation, rule Rule) bool { return v.Rule == rule }) || len(checker.Meeting()) != c.meeting {
			t.Errorf("%s: got %v and %q, want %v and %d meetings", name, checker.Violations, checker.Meeting(), c.want, c.meeting)
		}
	}
}
