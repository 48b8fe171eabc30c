package install

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"

	"hostports.dev/scheduler/internal/agent"
	"hostports.dev/scheduler/internal/agent/plan"
	"hostports.dev/scheduler/pkg/portset"
	"hostports.dev/scheduler/test/testenv"
)

// idleKernel lets an agent run with nothing to forward, to show its metrics.
type idleKernel struct{}

func (idleKernel) Forward(plan.Forwards, ...plan.ServicePort) error { return nil }
func (idleKernel) DeleteStaleFlows() (int, error)                   { return 0, nil }
func (idleKernel) Audit() (bool, error)                             { return false, nil }
func (idleKernel) Remove() error                                    { return nil }
func (idleKernel) InEffect() plan.Forwards                          { return nil }
func (idleKernel) Listeners() (none plan.Listeners, _ error)        { return none, nil }
func (idleKernel) Ephemeral() (portset.Set, error)                  { return portset.Set{}, nil }

func startAgent(t *testing.T) http.Handler {
	a := agent.New(agent.Options{NodeName: "n1", Client: shared.Client.CoreV1(), Kernel: idleKernel{}, Clock: clock.RealClock{}})
	done := make(chan error)
	go func() { done <- a.Run(t.Context()) }()
	t.Cleanup(func() { testenv.Must(t, <-done) })
	return a.Handler()
}

// checkMetrics checks who may scrape a leader that has assigned ports, and that
// every metric which the alerts, the dashboard and their page name exists.
func checkMetrics(t *testing.T, leader *replica, namespace string) {
	_, err := shared.Client.CoreV1().ServiceAccounts(namespace).Create(t.Context(), &v1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "prometheus"}}, metav1.CreateOptions{})
	testenv.Must(t, err)
	_, err = leader.get("/metrics", "")
	testenv.Must(t, refusal(err, "403"))
	objects, err := testenv.RenderChart("--show-only=templates/monitoring.yaml", "--set=monitoring.readers[0].name=prometheus,monitoring.readers[0].namespace="+namespace)
	testenv.Must(t, err)
	testenv.Must(t, testenv.Apply(t.Context(), shared.Config, objects...))
	reader, agentHandler := token(t, shared, namespace, "prometheus"), startAgent(t)

	var named []string
	for _, file := range []string{"manifests/chart/files/alerts.yaml", "manifests/chart/files/dashboard.json", "docs/monitoring.md"} {
		data, err := os.ReadFile(filepath.Join(testenv.Root(), file))
		testenv.Must(t, err)
		names := regexp.MustCompile(`hostports_[a-z_]+`).FindAllString(string(data), -1)
		if len(names) == 0 {
			t.Errorf("%s names no metric", file)
		}
		named = append(named, names...)
	}
	testenv.Eventually(t, func() error {
		scraped, err := leader.get("/metrics", reader)
		recorder := httptest.NewRecorder()
		agentHandler.ServeHTTP(recorder, httptest.NewRequest(http.MethodGet, "/metrics", nil))
		scraped += recorder.Body.String()
		for _, name := range named {
			if !strings.Contains(scraped, "\n"+name+" ") && !strings.Contains(scraped, "\n"+name+"{") {
				err = errors.Join(err, fmt.Errorf("there is no metric %s", name))
			}
		}
		return err
	})
}

func TestMonitoringObjects(t *testing.T) {
	objects, err := testenv.RenderChart("--set=agent.enabled=true,monitoring.serviceMonitor=true,monitoring.rules=true,monitoring.dashboard=true,monitoring.labels.release=mine")
	testenv.Must(t, err)
	// Each must keep the text that Helm could take for a template of its own.
	want := map[string]string{
		"ServiceMonitor": "hostport-scheduler",
		"PodMonitor":     "hostport-agent",
		"PrometheusRule": "{{ $labels.pool }}",
		"ConfigMap":      "{{pool}}",
	}
	for _, object := range objects {
		data, err := json.Marshal(object)
		testenv.Must(t, err)
		if object.GetLabels()["release"] == "mine" && strings.Contains(string(data), want[object.GetKind()]) {
			delete(want, object.GetKind())
		}
	}
	if len(want) > 0 {
		t.Errorf("missing, or without the operator's labels: %v", want)
	}
}
