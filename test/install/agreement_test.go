package install

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/dynamic"

	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/ports/portset"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
	"hostports.dev/scheduler/test/testenv"
)

// typist writes text that is mostly right, with the slips that people make.
type typist struct{ *rand.Rand }

func newTypist() typist { return typist{rand.New(rand.NewPCG(1, 2))} }

func (ty typist) oneOf(words ...string) string { return words[ty.IntN(len(words))] }

// mostly returns a word of the first list, and now and then one of the rest.
func (ty typist) mostly(good []string, bad ...string) string {
	if ty.IntN(15) == 0 {
		return ty.oneOf(bad...)
	}
	return ty.oneOf(good...)
}

func (ty typist) pad(word string) string {
	space := func() string {
		if ty.IntN(4) > 0 {
			return ""
		}
		return ty.mostly([]string{" ", "  ", "\t", "\r\n", "\v", "\f", "\u0085", "\u00a0", "\u2028", "\u3000"}, "\ufeff", "\u200b", "\x1f")
	}
	return space() + word + space()
}

func (ty typist) number() string {
	return ty.pad(ty.mostly([]string{"1", "2", "2", "3", "80", "0080", strings.Repeat("0", 30) + "4", "16384", "16385", "29999", "32768", "49152", "49153", "65534", "65535"},
		"", "0", "00", "30000", "32767", "65536", "100000", strings.Repeat("9", 25), "+1", "-1", "1.0", "1e3", "0x10", "1_0", "1 0", "\uff11"))
}

func (ty typist) list(most int, separator string, item func() string) string {
	items := make([]string, 1+ty.IntN(most))
	for i := range items {
		items[i] = item()
	}
	return strings.Join(items, separator)
}

// slip now and then drops, doubles or adds a character, and ends with commas.
func (ty typist) slip(text string) string {
	if runes := []rune(text); ty.IntN(8) == 0 && len(runes) > 0 {
		i := ty.IntN(len(runes))
		text = string(runes[:i]) + ty.oneOf("", string(runes[i])+string(runes[i]), ty.oneOf(",", "=", "/", "+", "-", " ")+string(runes[i])) + string(runes[i+1:])
	}
	return ty.pad(text + ty.mostly([]string{"", "", ","}, ",,", ", ,"))
}

func (ty typist) request() string {
	protocols := ty.list(1+ty.IntN(3), "+", func() string {
		return ty.pad(ty.mostly([]string{"tcp", "udp", "sctp", "TCP", "Udp"}, "", "quic", "\u017fctp", "sticky"))
	})
	value := ty.mostly([]string{protocols, protocols, ty.number(), ty.number() + "/" + protocols}, "", "/"+protocols, ty.number()+"/")
	for range ty.IntN(1 + ty.IntN(7)) {
		value += "," + ty.mostly([]string{
			ty.pad(ty.oneOf("count", "COUNT")) + "=" + ty.number(),
			ty.pad("align") + "=" + ty.number(),
			ty.pad("port") + "=" + ty.number(),
			ty.pad("Pool") + "=" + ty.pad(ty.mostly([]string{"media", "0", "a-b", strings.Repeat("p", 63)}, "", "Media", "a.b", "-a", "a=b", strings.Repeat("p", 64))),
			ty.pad(ty.oneOf("sticky", "Sticky", "keep", "KEEP", "symmetric")),
			ty.pad("Env") + "=" + ty.pad(ty.mostly([]string{"PORT", "rtp.port", "_a-1"}, "", "1A", "A B", "A=B", "HOSTPORT_A", "HOSTPORTS_A", "$(A)", "\u00e9")),
		}, "", "keep=1", "symmetric=", "env", "replaces", "replaces=http", "count", "pool", "sticky=", "sticky=true", "stic\u212ay", "container=1", "udp")
	}
	return ty.slip(value)
}

func (ty typist) ports() string {
	return ty.slip(ty.list(3, ",", func() string { return ty.list(2, "-", ty.number) }))
}

// tally compares verdicts, and checks that the inputs drew plenty of each.
type tally struct{ accepted, refused int }

func (y *tally) compare(t *testing.T, input string, goErr, serverErr error) {
	t.Helper()
	switch {
	case goErr == nil && serverErr == nil:
		y.accepted++
	// A rule that cannot be evaluated also refuses, but does not say what to fix.
	case goErr != nil && apierrors.IsInvalid(serverErr) && !strings.Contains(serverErr.Error(), "resulted in error") && !strings.Contains(serverErr.Error(), "evaluating rule"):
		y.refused++
	default:
		t.Fatalf("%.300q:\nGo says: %v\nthe server says: %.2000v", input, goErr, serverErr)
	}
}

// admit compares the parser's verdict on a pod with the server's. What the server stores must
// mean to the scheduler what its author wrote, with every option carried out.
func (y *tally) admit(t *testing.T, u *user, pod *v1.Pod) {
	t.Helper()
	input := fmt.Sprint(pod.Annotations, pod.Spec.HostNetwork, podports.Declared(pod))
	written, goErr := podports.Requests(pod)
	stored, serverErr := u.try(t, pod)
	if goErr == nil && !hasMutatingPolicies() {
		goErr = podports.CheckApplied(pod, written)
	}
	if y.compare(t, input, goErr, serverErr); serverErr == nil {
		read, err := podports.Requests(stored)
		if err := errors.Join(err, podports.CheckApplied(stored, read)); err != nil || !slices.Equal(read, written) {
			t.Fatalf("%s: after admission the requests are %+v, %v; want %+v", input, read, err, written)
		}
	}
}

func (y *tally) finish(t *testing.T) {
	t.Helper()
	t.Logf("both accept %d and refuse %d", y.accepted, y.refused)
	if min(y.accepted, y.refused)*5 < y.accepted+y.refused {
		t.Error("the inputs are too one-sided")
	}
}

func TestPolicyAndParserAcceptTheSameRequests(t *testing.T) {
	u, namespace := tenant(t)
	var verdicts tally
	check := func(name, value string, hostNetwork bool) {
		pod := testenv.Pod(namespace, "p", name+": "+value)
		pod.Spec.HostNetwork = hostNetwork
		verdicts.admit(t, u, pod)
	}
	for _, name := range []string{"a", "0", "a-b", "A", "a.b", "a_b", "address", "addresses", "my-address", "last", "last-a", "a-last-b", strings.Repeat("n", 63), strings.Repeat("n", 64)} {
		check(name, "tcp", true)
	}
	for _, value := range []string{
		"", " ", ",", " , ", ",,", ",count=2", "tcp+udp+sctp", "tcp+udp+sctp+tcp", "1/2/tcp",
		"tcp,count=16384", "tcp,count=16385", "tcp,port=49152,count=16384", "tcp,port=49153,count=16384", "65535,count=1", "65535,count=2",
		"tcp,count=1,align=1,pool=a,sticky,", "tcp,count=1,align=1,pool=a,port=1,sticky", "tcp,count=1,align=1,pool=a,port=1,,,,",
		"tcp" + strings.Repeat("\u00a0", 126), "tcp" + strings.Repeat("\u00a0", 127),
	} {
		check("a", value, false)
	}
	ty := newTypist()
	for range 1200 {
		check("a", ty.request(), ty.IntN(5) == 0)
	}
	verdicts.finish(t)
}

// The pods here have several requests, which refer to their declared ports and compete for them.
func TestPolicyAndParserResolveTheSamePorts(t *testing.T) {
	u, namespace := tenant(t)
	var verdicts tally
	ty := newTypist()
	reference := func() string {
		return ty.pad(ty.mostly([]string{"http", "HTTP", "dns", "dns-tcp", "80", "053", "53", "65535", "side", "8-a"}, "init", "none", "81", "0", "a--b", "-a", "1-2", strings.Repeat("n", 16), "h\u212a"))
	}
	options := []string{"", "", "", ",count=30", ",symmetric", ",count=30,symmetric", ",env=A", ",env=B"}
	if !hasMutatingPolicies() {
		// Every env is refused there, so it has to be rarer for enough pods to pass.
		options = append(slices.Repeat(options[:6], 4), ",env=A")
	}
	for range 700 {
		pod := testenv.Pod(namespace, "p")
		pod.Spec.HostNetwork = ty.IntN(3) == 0
		pod.Spec.Containers[0].Ports = []v1.ContainerPort{{Name: "http", ContainerPort: 80}, {Name: "dns", ContainerPort: 53, Protocol: v1.ProtocolUDP}, {Name: "dns-tcp", ContainerPort: 53}, {ContainerPort: 65535}}
		pod.Spec.InitContainers = []v1.Container{
			{Name: "init", Image: "i", Ports: []v1.ContainerPort{{Name: "init", ContainerPort: 81}}},
			{Name: "sidecar", Image: "i", RestartPolicy: new(v1.ContainerRestartPolicyAlways), Ports: []v1.ContainerPort{
				{Name: "side", ContainerPort: 82}, {Name: "http", ContainerPort: 83}, {Name: "8-a", ContainerPort: 84, Protocol: v1.ProtocolUDP},
			}},
		}
		for _, ports := range [][]v1.ContainerPort{pod.Spec.Containers[0].Ports, pod.Spec.InitContainers[1].Ports} {
			for i := range ports {
				if ports[i].Protocol = cmp.Or(ports[i].Protocol, v1.ProtocolTCP); pod.Spec.HostNetwork || ty.IntN(3) == 0 {
					ports[i].HostPort = ports[i].ContainerPort
				}
			}
		}
		for _, name := range []string{"a", "b", "c"}[:1+ty.IntN(3)] {
			protocols := ty.oneOf("tcp", "udp", "tcp+udp", "tcp + UDP", "udp+tcp")
			value := ty.oneOf(protocols, reference()+"/"+protocols, protocols+",replaces="+reference(), protocols+", Replaces ="+reference())
			pod.Annotations[podports.RequestPrefix+name] = value + ty.oneOf(options...)
		}
		verdicts.admit(t, u, pod)
	}
	verdicts.finish(t)
}

func createPool(t *testing.T, c *testenv.Cluster, name string, spec v1alpha1.PoolSpec, options metav1.CreateOptions) error {
	t.Helper()
	object, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&v1alpha1.HostPortPool{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.SchemeGroupVersion.String(), Kind: "HostPortPool"},
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       spec,
	})
	testenv.Must(t, err)
	_, err = dynamic.NewForConfigOrDie(c.Config).Resource(v1alpha1.HostPortPools).Create(t.Context(), &unstructured.Unstructured{Object: object}, options)
	return err
}

func TestServerAndGoAcceptTheSamePools(t *testing.T) {
	testenv.Must(t, testenv.AwaitCRD(t.Context(), shared.Config))
	var verdicts tally
	check := func(name string, spec v1alpha1.PoolSpec) {
		errs := append(v1alpha1.ValidateName(name, nil), spec.Validate(portset.MustParse("30000-32767"), field.NewPath("spec"))...)
		verdicts.compare(t, name+" "+spec.Ports+" "+spec.NodeSelector.String()+spec.NamespaceSelector.String(), errs.ToAggregate(), createPool(t, shared, name, spec, dryRun))
	}
	for _, name := range []string{"a", "0-a", "a.b", "A", "a-", strings.Repeat("n", 63), strings.Repeat("n", 64)} {
		check(name, v1alpha1.PoolSpec{Ports: "1"})
	}
	longest := strings.Repeat("1,", portset.MaxTextLen/2)
	for _, ports := range []string{
		"", " ", ",", "-", "1--2", "1-2-3", "29990-30010", "1-65535", strings.Repeat("9", 40),
		longest, longest + "1", longest[2:] + "\u3000", strings.Repeat("1-2,", portset.MaxTextLen/4),
	} {
		check("a", v1alpha1.PoolSpec{Ports: ports})
	}
	type requirements = []metav1.LabelSelectorRequirement
	selectors := []metav1.LabelSelector{{}}
	for _, word := range []string{"", "a", "A_b.c", "a b", "-a", "example.com/a", "Example.com/a", "a/b/c", strings.Repeat("n", 64)} {
		selectors = append(selectors,
			metav1.LabelSelector{MatchLabels: map[string]string{word: "a"}},
			metav1.LabelSelector{MatchLabels: map[string]string{"a": word}},
			metav1.LabelSelector{MatchExpressions: requirements{{Key: word, Operator: "Exists"}}},
			metav1.LabelSelector{MatchExpressions: requirements{{Key: "a", Operator: "In", Values: []string{"a", word}}}})
	}
	for _, operator := range []metav1.LabelSelectorOperator{"In", "NotIn", "Exists", "DoesNotExist", "in", "Gt", ""} {
		selectors = append(selectors,
			metav1.LabelSelector{MatchExpressions: requirements{{Key: "a", Operator: operator}}},
			metav1.LabelSelector{MatchExpressions: requirements{{Key: "a", Operator: operator, Values: []string{"1"}}}})
	}
	for _, selector := range selectors {
		check("a", v1alpha1.PoolSpec{Ports: "1", NodeSelector: &selector})
		check("a", v1alpha1.PoolSpec{Ports: "1", NamespaceSelector: &selector})
	}
	ty := newTypist()
	for range 600 {
		check("a", v1alpha1.PoolSpec{Ports: ty.ports()})
	}
	verdicts.finish(t)
}
