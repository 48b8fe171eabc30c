package hostports

import (
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2/textlogger"
	fwk "k8s.io/kube-scheduler/framework"

	"hostports.dev/scheduler/test/testenv"
)

func TestHintsLogWhy(t *testing.T) {
	r := newRig(t, "7000")
	podLeft := hint(func(waiting, departed, _ *v1.Pod) (bool, string) { return r.profile.Wakeup.PodLeft(waiting, departed) })
	assumed := func(request string) *v1.Pod {
		pod := testenv.Pod("ns", "b", request)
		pod.Spec.NodeName = "n1"
		return pod
	}
	for _, c := range []struct {
		departed *v1.Pod
		want     fwk.QueueingHint
		log      string
	}{
		{assumed("p: tcp"), fwk.Queue, `may have freed a host port that this pod can use" pod="ns/a" changed="ns/b"`},
		{assumed("p: udp"), fwk.QueueSkip, `had no host port that this pod can use" pod="ns/a" changed="ns/b"`},
		{nil, fwk.Queue, ""},
	} {
		var log strings.Builder
		got, err := podLeft(textlogger.NewLogger(textlogger.NewConfig(textlogger.Verbosity(5), textlogger.Output(&log))), testenv.Pod("ns", "a", "p: tcp"), c.departed, nil)
		if got != c.want || err != nil || !strings.Contains(log.String(), c.log) {
			t.Errorf("got %v, %v and the log %q; want %v with %q", got, err, &log, c.want, c.log)
		}
	}
}
