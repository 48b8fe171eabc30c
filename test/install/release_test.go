package install

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"hostports.dev/scheduler/internal/sandbox/controlplane"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
	"hostports.dev/scheduler/test/testenv"
)

const customValues = "testdata/values.yaml"

func TestHelmRelease(t *testing.T) {
	c := testenv.New(t, server())
	testenv.Must(t, applyYAML(t.Context(), c, users))
	u, namespace := as(c, alice), c.Namespace(t, nil)
	expect := func(pod *v1.Pod, want string) {
		t.Helper()
		testenv.Eventually(t, func() error {
			_, err := u.try(t, pod)
			return refusal(err, want)
		})
	}
	c.AddNode(t, testenv.Node("n1"))
	legacy, err := c.Client.AppsV1().Deployments(namespace).Create(t.Context(), deployment(testenv.Pod(namespace, "legacy", "game: quic")), metav1.CreateOptions{})
	testenv.Must(t, err)

	t.Log("install, refusing static ports")
	testenv.Must(t, helmInstall(c, "--set=policies.staticPorts.action=Deny,agent.enabled=true"))
	expect(staticPod(namespace, 20000), "is inside a pool")
	// The policy that reads pools has none, and may not even know their kind yet.
	_, err = u.try(t, staticPod(namespace, 80))
	testenv.Must(t, err)
	addPool(t, c, "media", "10000")
	leader := startLeader(t, c)
	expect(staticPod(namespace, 10000), "is inside the pool media")
	leader.Stop()
	legacy.Spec.Replicas = new(int32(0))
	_, err = u.AppsV1().Deployments(namespace).Update(t.Context(), legacy, metav1.UpdateOptions{})
	testenv.Must(t, err)
	f := fence{t, c}
	f.elect("old", time.Now().Add(-50*time.Second))
	f.expect("hostports-leader:old", "")

	t.Log("uninstall, which keeps the pools")
	testenv.Must(t, helm(c, "uninstall", release))
	expect(staticPod(namespace, 20000), "")
	_, err = dynamic.NewForConfigOrDie(c.Config).Resource(v1alpha1.HostPortPools).Get(t.Context(), "media", metav1.GetOptions{})
	testenv.Must(t, err)
	removeLease(t, c)

	// The API server's copy of the Lease now names "old" for good, which must not stop a new leader.
	t.Log("install again, and upgrade to pools from the values")
	testenv.Must(t, helmInstall(c))
	testenv.Must(t, helmInstall(c, "--values="+filepath.Join(testenv.Root(), "test", "install", customValues)))
	expect(testenv.Pod(namespace, "p", "game: udp"), "set schedulerName to games")
	expect(staticPod(namespace, 7000), "is inside a pool")
	expect(staticPod(namespace, 20000), "")
	scheduler := startReplica(t, c)
	expectPort(t, c, c.Create(t, changed(testenv.Pod(namespace, "p", "game: udp"), func(s *v1.PodSpec) { s.SchedulerName = "games" })), "7000")
	scheduler.Stop()

	t.Log("upgrade to a scheduler that replaces the default one")
	testenv.Must(t, helmInstall(c, "--set=schedulerName=default-scheduler,scheduler.enabled=false,scheduler.lease=kube-scheduler"))
	pod := changed(testenv.Pod(namespace, "q", "game: udp,port=10000,pool=media"), func(s *v1.PodSpec) { s.SchedulerName = "" })
	// The former policies accept this pod too, but send it to "games". Validating
	// and mutating policies are each reloaded once a second, on separate timers.
	testenv.Eventually(t, func() error {
		admitted, err := u.try(t, pod)
		if err == nil && admitted.Spec.SchedulerName != v1.DefaultSchedulerName {
			return fmt.Errorf("the pod is still sent to %s", admitted.Spec.SchedulerName)
		}
		return err
	})
	startAsKubeScheduler(t, c)
	expectPort(t, c, c.Create(t, pod), "10000")
}

func render(t *testing.T, flags ...string) string {
	t.Helper()
	out, err := testenv.Helm(append([]string{"template", release, testenv.ChartDir()}, flags...)...)
	testenv.Must(t, err)
	return out
}

func TestChartFollowsTheClustersVersion(t *testing.T) {
	for flag, want := range map[string]struct {
		emulated string
		mutates  bool
	}{
		"--kube-version=1.34.3":                {"1.34", false},
		"--kube-version=v1.35.1-eks-4096722":   {"1.35", false},
		"--kube-version=v1.36.0+k3s1":          {"1.36", true},
		"--kube-version=1.37":                  {"", true},
		"--kube-version=1.38":                  {"", true},
		"--set-string=kubernetesVersion=v1.35": {"1.35", false},
	} {
		out := render(t, flag)
		_, emulated, _ := strings.Cut(out, "--emulated-version=")
		emulated, _, _ = strings.Cut(emulated, "\n")
		if mutates := strings.Contains(out, "kind: MutatingAdmissionPolicy"); emulated != want.emulated || mutates != want.mutates {
			t.Errorf("%s: emulates %q and mutates %t, want %+v", flag, emulated, mutates, want)
		}
	}
}

func TestRegistryNamesBothImages(t *testing.T) {
	const oldDefaults = "scheduler.image.repository=localhost/hostport-scheduler,agent.image.repository=localhost/hostport-agent"
	for values, want := range map[string][]string{
		"":                                  {"localhost/hostport-agent", "localhost/hostport-scheduler"},
		"registry= example.com:5000/team/ ": {"example.com:5000/team/hostport-agent", "example.com:5000/team/hostport-scheduler"},
		"registry=r.io,agent.image.repository=mine/agent": {"mine/agent", "r.io/hostport-scheduler"},
		// These two are what --reuse-values brings along from release 0.1.0.
		"registry=null," + oldDefaults: {"localhost/hostport-agent", "localhost/hostport-scheduler"},
		"registry=r.io," + oldDefaults: {"r.io/hostport-agent", "r.io/hostport-scheduler"},
	} {
		var got []string
		for _, match := range regexp.MustCompile(`image: "(.*):[^:]*"`).FindAllStringSubmatch(render(t, "--set=agent.enabled=true,"+values), -1) {
			got = append(got, match[1])
		}
		if got = slices.Compact(got); !slices.Equal(got, want) { // the controller runs from the scheduler's image
			t.Errorf("%q: the images are %v, want %v", values, got, want)
		}
	}
}

// --reuse-values from release 0.1.0 gives the templates none of the keys that came later.
func TestLaterValuesHaveDefaultsInTheTemplates(t *testing.T) {
	if diff := cmp.Diff(render(t, "--set=agent.enabled=true"), render(t, "--set=agent.enabled=true,agent.podCIDRs=null,controller=null,claims=null,probes=null,capacity=null")); diff != "" {
		t.Error(diff)
	}
}

func TestControllerAndClaimsFollowTheScheduler(t *testing.T) {
	for values, want := range map[string][2]bool{
		"":                         {true, true},
		"claims.enabled=false":     {true, false},
		"controller.enabled=false": {false, false},
		"scheduler.enabled=false":  {false, false},
		"scheduler.enabled=false,controller.enabled=true": {true, true},
	} {
		out := render(t, "--set=monitoring.rules=true,"+values)
		got := [...]bool{strings.Contains(out, "[/controller]"), strings.Contains(out, "name: hostportclaims.hostports.dev")}
		if got != want || strings.Contains(out, "HostPortControllerDown") != want[0] || strings.Contains(out, "keep needs claims") == want[1] {
			t.Errorf("%q: the controller and the claims are %v, want %v, with alerts and refusals to match", values, got, want)
		}
	}
}

func TestBadValuesAreNamed(t *testing.T) {
	for flag, want := range map[string]string{
		"--set=registry=https://example.com":                 "without https://",
		"--set=registry=example.com/Team":                    "in lower case",
		"--kube-version=1.33":                                "needs Kubernetes 1.34",
		"--set=claims.ttl=0s":                                "/claims/ttl",
		"--set=claims.enabled=true,controller.enabled=false": "set controller.enabled too",
		"--set=capacity.enabled=true,policies.mutate=false":  "capacity.enabled needs",
		"--set=scheduler.replica=1":                          "replica",
		"--set=policies.staticPorts.action=Refuse":           "/policies/staticPorts/action",
		"--set=nodePortRange=30000..32767":                   "/nodePortRange",
		"--set=schedulerName=it's":                           "/schedulerName",
		"--set=schedulerName=default-scheduler":              "Replacing the default scheduler",
		"--set=pools[0].name=default,pools[0].ports=1":       "set poolSource to Config",
	} {
		_, err := testenv.RenderChart(flag)
		if err := refusal(err, want); err != nil {
			t.Errorf("%s: %v", flag, err)
		}
	}
}

func TestValuesSavedOnWindows(t *testing.T) {
	clean, err := os.ReadFile(customValues)
	testenv.Must(t, err)
	saved := filepath.Join(t.TempDir(), "values.yaml")
	testenv.Must(t, os.WriteFile(saved, []byte("\ufeff"+strings.ReplaceAll(string(clean), "\n", "\r\n")), 0o600))
	if diff := cmp.Diff(render(t, "--values=test/install/"+customValues), render(t, "--values="+saved)); diff != "" {
		t.Error(diff)
	}
}

// startAsKubeScheduler runs the scheduler as a control plane's own would run.
func startAsKubeScheduler(t *testing.T, c *testenv.Cluster) {
	t.Helper()
	config, kubeconfig := rest.CopyConfig(c.Config), filepath.Join(t.TempDir(), "kubeconfig")
	config.Impersonate.UserName = "system:kube-scheduler"
	testenv.Must(t, controlplane.WriteKubeconfig(config, kubeconfig))
	flags := append([]string{"--config=" + filepath.Join(testenv.Root(), "manifests", "default-scheduler-config.yaml")}, versionFlags()...)
	testenv.RunScheduler(t, testenv.Program(t, "scheduler"), kubeconfig, "", flags...)
}
