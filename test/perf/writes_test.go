//go:build perf

package perf

import (
	"fmt"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hostports.dev/scheduler/test/testenv"
)

// BenchmarkWrites counts what the scheduler writes for each pod with a
// dynamic port, by the API server's own metrics.
func BenchmarkWrites(b *testing.B) {
	const pods = 500
	c := newInstalled(b)
	c.addNodes(100, 1)
	c.runScheduler()
	c.Event(b, c.Create(b, testenv.Pod(namespace, "first")), "Scheduled")
	podsBefore, eventsBefore := c.writes()
	c.addPods(pods, func(i int) *v1.Pod { return testenv.Pod(namespace, fmt.Sprint("pod-", i), "game: udp") })
	testenv.Eventually(b, func() error {
		time.Sleep(time.Second) // each try is a list, and any late write should be counted
		unbound, err := c.Client.CoreV1().Pods(namespace).List(b.Context(), metav1.ListOptions{FieldSelector: "spec.nodeName=", Limit: 1})
		if _, events := c.writes(); err != nil || len(unbound.Items) > 0 || events-eventsBefore < pods {
			return fmt.Errorf("not all pods are bound and told so: %w", err)
		}
		return nil
	})
	podsAfter, eventsAfter := c.writes()
	b.ReportMetric((podsAfter-podsBefore)/pods, "pod-writes")
	b.ReportMetric((eventsAfter-eventsBefore)/pods, "event-writes")
	b.ReportMetric(0, "ns/op")
}

// writes returns the requests, failed ones too, to change a pod and to write an event.
func (c bench) writes() (pods, events float64) {
	for _, sample := range c.metric(c.Config, "apiserver_request_total") {
		switch verb, resource := sample.Metric["verb"], sample.Metric["resource"]; {
		case verb == "GET" || verb == "LIST" || verb == "WATCH":
		case resource == "events":
			events += float64(sample.Value)
		case resource == "pods" && (verb != "POST" || sample.Metric["subresource"] != ""):
			pods += float64(sample.Value)
		}
	}
	return pods, events
}
