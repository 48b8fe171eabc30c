package hostports

import (
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2/textlogger"
	fwk "k8s.io/kube-scheduler/framework"

	"hostports.dev/scheduler/pkg/nodeconfig"
	"hostports.dev/scheduler/test/testenv"
)

func TestHintsWakeOnlyPodsThatMayFitAndLogWhy(t *testing.T) {
	dynamic, portless, changed, stranger := testenv.Pod("ns", "a", "p: tcp"), testenv.Pod("ns", "a"), testenv.Pod("ns", "a", "p: udp"), testenv.Pod("ns", "b", "p: udp")
	stranger.UID = "other"
	static := func(port int32) *v1.Pod {
		return testenv.WithHostPort(testenv.Pod("ns", "a"), "", port, v1.ProtocolTCP)
	}
	node, labelled, reserving, noted := testenv.Node("n1"), testenv.Node("n1"), testenv.Node("n1"), testenv.Node("n1")
	labelled.Labels["role"], reserving.Annotations[nodeconfig.ReservedKey], noted.Annotations["note"] = "media", "80", "x"
	for i, c := range []struct {
		hint          fwk.QueueingHintFn
		waiting       *v1.Pod
		before, after any
		want          fwk.QueueingHint
		why           string
	}{
		{hint(podLeft), dynamic, portless, nil, fwk.QueueSkip, "had no host ports"},
		{hint(podLeft), dynamic, static(80), nil, fwk.Queue, "may have freed"},
		{hint(podLeft), static(80), dynamic, nil, fwk.Queue, "may have freed"},
		{hint(podLeft), static(80), static(80), nil, fwk.Queue, "freed a static host port"},
		{hint(podLeft), static(80), static(81), nil, fwk.QueueSkip, "held none"},
		{hint(podUpdated), dynamic, dynamic, changed, fwk.Queue, "requests changed"},
		{hint(podUpdated), dynamic, dynamic, dynamic, fwk.QueueSkip, "did not change"},
		{hint(podUpdated), dynamic, dynamic, stranger, fwk.QueueSkip, "did not change"},
		{hint(nodeUpdated), dynamic, node, labelled, fwk.Queue, "annotations changed"},
		{hint(nodeUpdated), dynamic, node, reserving, fwk.Queue, "annotations changed"},
		{hint(nodeUpdated), dynamic, node, noted, fwk.QueueSkip, "did not change"},
	} {
		var log strings.Builder
		got, err := c.hint(textlogger.NewLogger(textlogger.NewConfig(textlogger.Verbosity(5), textlogger.Output(&log))), c.waiting, c.before, c.after)
		if got != c.want || err != nil || !strings.Contains(log.String(), c.why) || !strings.Contains(log.String(), `pod="ns/a"`) {
			t.Errorf("case %d: got %v, %v and the log %q; want %v with %q", i, got, err, &log, c.want, c.why)
		}
	}
}
