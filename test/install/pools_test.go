package install

import (
	"math/rand/v2"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/dynamic"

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
	case goErr != nil && (apierrors.IsInvalid(serverErr) || apierrors.IsForbidden(serverErr)) && !strings.Contains(serverErr.Error(), "resulted in error") && !strings.Contains(serverErr.Error(), "evaluating rule"):
		y.refused++
	default:
		t.Fatalf("%.300q:\nGo says: %v\nthe server says: %.2000v", input, goErr, serverErr)
	}
}

func (y *tally) finish(t *testing.T) {
	t.Helper()
	t.Logf("both accept %d and refuse %d", y.accepted, y.refused)
	if min(y.accepted, y.refused)*5 < y.accepted+y.refused {
		t.Error("the inputs are too one-sided")
	}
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

func TestPoolMayNotOverlapAnother(t *testing.T) {
	tenant(t)
	addPool(t, shared, "older", "9000")
	addPool(t, shared, "younger", "9001")
	testenv.Must(t, refusal(createPool(t, shared, "wide", v1alpha1.PoolSpec{Ports: "19000-20000"}, dryRun), `belong to the pool "default"`))
	_, err := api(t, shared).Pools().Patch(t.Context(), "older", types.MergePatchType, []byte(`{"spec":{"ports":"9000-9001"}}`), metav1.PatchOptions{})
	testenv.Must(t, refusal(err, `belong to the pool "younger"`))
}

func TestServerAndGoAcceptTheSamePools(t *testing.T) {
	tenant(t)
	var verdicts tally
	check := func(name string, spec v1alpha1.PoolSpec) {
		errs := append(v1alpha1.ValidateName(name, nil), spec.Validate(portset.MustParse("30000-32767"), field.NewPath("spec"))...)
		if ports, _ := portset.Parse(spec.Ports); ports.Overlaps(portset.Span(20000, 10000)) {
			errs = append(errs, field.Forbidden(nil, "overlaps the default pool"))
		}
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
	for range 200 {
		check("a", v1alpha1.PoolSpec{Ports: ty.ports()})
	}
	verdicts.finish(t)
}
