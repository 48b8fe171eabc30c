package endpoints

import (
	"strings"
	"testing"

	"k8s.io/client-go/util/workqueue"
)

func TestTheOrderOfWork(t *testing.T) {
	// A word is a member, whose first letter is its namespace. With "!" it has become a withdrawal.
	for name, test := range map[string]struct{ added, want string }{
		"namespaces take turns":        {"a1 a2 a3 b1 c1 b2", "a1 b1 c1 a2 b2 a3"},
		"withdrawals go first":         {"a1 b1 a2!", "a2 a1 b1"},
		"withdrawals take turns":       {"c1 a1! a2! a3! b1!", "a1 b1 a2 a3 c1"},
		"a waiting member moves ahead": {"a1 a2 b1 b1! a2!", "b1 a2 a1"},
		"a repeat keeps its place":     {"a1 a2 a1 b1! b1!", "b1 a1 a2"},
	} {
		urgent := map[member]bool{}
		order := &fairQueue{isUrgent: func(m member) bool { return urgent[m] }}
		q := workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[member]{Queue: order})
		for word := range strings.FieldsSeq(test.added) {
			m := member{Namespace: word[:1], Pod: word[:2]}
			urgent[m] = strings.HasSuffix(word, "!")
			q.Add(m)
		}
		var got []string
		for q.Len() > 0 {
			m, _ := q.Get()
			got = append(got, m.Pod)
			q.Done(m)
		}
		if strings.Join(got, " ") != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
		if left := len(order.urgent.lines) + len(order.ordinary.lines) + len(order.urgent.places) + len(order.ordinary.places); left > 0 {
			t.Errorf("%s: the empty queue has %d entries", name, left)
		}
	}
}
