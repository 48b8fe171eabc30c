package install

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/sandbox/controlplane"
	"hostports.dev/scheduler/test/testenv"
)

const customValues = "testdata/values.yaml"

func TestHelmRelease(t *testing.T) {
	t.Parallel()
	c := testenv.New(t, server())
	testenv.Must(t, applyYAML(t.Context(), c, users))
	u, namespace := as(c, alice), c.Namespace(t, nil)
	c.AddNode(t, testenv.Node("n1"))
	legacy, err := c.Client.AppsV1().Deployments(namespace).Create(t.Context(), deployment(testenv.Pod(namespace, "legacy", "game: quic")), metav1.CreateOptions{})
	testenv.Must(t, err)

	t.Log("install")
	testenv.Must(t, helmInstall(c, "--set=agent.enabled=true"))
	u.expect(t, testenv.Pod(namespace, "p", "game: udp"), `no endpoints available for service "hostport-controller"`)
	controller := c.RunInstalledController(t)
	awaitPool(t, c, podports.DefaultPool)
	addPool(t, c, "media", "10000")
	legacy.Spec.Replicas = new(int32(0))
	_, err = u.AppsV1().Deployments(namespace).Update(t.Context(), legacy, metav1.UpdateOptions{})
	testenv.Must(t, err)
	f := fence{t, c}
	f.elect("old")
	f.expect("hostports-leader:new", fenced)
	controller.Shutdown()

	t.Log("uninstall, which keeps the pools")
	uninstall(t, c)
	u.expect(t, testenv.Pod(namespace, "p", "game: udp"), "")
	awaitPool(t, c, "media")

	t.Log("install again, with a fence that works")
	testenv.Must(t, helmInstall(c))
	f.elect("new")
	f.expect("hostports-leader:old", fenced)
	f.expect("hostports-leader:new", "")

	t.Log("upgrade to pools from the values")
	testenv.Must(t, helmInstall(c, "--values="+filepath.Join(testenv.Root(), "test", "install", customValues)))
	controller = c.RunInstalledController(t)
	u.expect(t, testenv.Pod(namespace, "p", "game: udp"), "set schedulerName to games")
	u.expect(t, staticPod(namespace, 7000), "is inside the pool default")
	u.expect(t, staticPod(namespace, 20000), "")
	scheduler := startLeader(t, c)
	games := changed(testenv.Pod(namespace, "p", "game: udp"), func(s *v1.PodSpec) { s.SchedulerName = "games" })
	u.expect(t, games, "")
	expectPort(t, c, c.Create(t, games), "7000")
	scheduler.Stop()
	controller.Shutdown()

	t.Log("upgrade to a scheduler that replaces the default one")
	testenv.Must(t, helmInstall(c, "--set=schedulerName=default-scheduler,scheduler.enabled=false,scheduler.lease=kube-scheduler"))
	c.RunInstalledController(t)
	pod := changed(testenv.Pod(namespace, "q", "game: udp,port=10000,pool=media"), func(s *v1.PodSpec) { s.SchedulerName = "" })
	u.expect(t, pod, "")
	startAsKubeScheduler(t, c)
	expectPort(t, c, c.Create(t, pod), "10000")

	t.Log("roll back as Helm 3 does, which must not let the default pool be created again")
	note := func() *v1.ConfigMap {
		note, err := c.Client.CoreV1().ConfigMaps(testenv.ChartNamespace).Get(t.Context(), controllerName, metav1.GetOptions{})
		testenv.Must(t, err)
		return note
	}
	copied := note().Data["default-pool"]
	testenv.Must(t, helm(c, "rollback", release, "1", "--server-side=false"))
	if got := note().Annotations["hostports.dev/default-pool"]; got == "" || got != copied {
		t.Errorf("the controller's note is %q, and the upgrade's copy of it was %q", got, copied)
	}
}

func render(t *testing.T, flags ...string) string {
	t.Helper()
	out, err := testenv.Helm(append([]string{"template", release, testenv.ChartDir()}, flags...)...)
	testenv.Must(t, err)
	return out
}

func TestChartFollowsTheClustersVersion(t *testing.T) {
	t.Parallel()
	for flag, want := range map[string]struct {
		emulated    string
		guardsNodes bool
	}{
		"--kube-version=v1.35.1-eks-4096722":   {"", false},
		"--kube-version=v1.36.0+k3s1":          {"", true},
		"--set-string=kubernetesVersion=v1.35": {"1.35", false},
		"--set-string=kubernetesVersion=1.38":  {"", true},
	} {
		out := render(t, flag)
		_, emulated, _ := strings.Cut(out, "--emulated-version=")
		emulated, _, _ = strings.Cut(emulated, "\n")
		if guards := strings.Contains(out, "kind: MutatingAdmissionPolicy"); emulated != want.emulated || guards != want.guardsNodes {
			t.Errorf("%s: emulates %q and guards nodes %t, want %+v", flag, emulated, guards, want)
		}
	}
}

func TestRegistryNamesBothImages(t *testing.T) {
	t.Parallel()
	for values, want := range map[string][]string{
		"":                                  {"localhost/hostport-agent", "localhost/hostport-scheduler"},
		"registry= example.com:5000/team/ ": {"example.com:5000/team/hostport-agent", "example.com:5000/team/hostport-scheduler"},
		"registry=r.io,agent.image.repository=mine/agent": {"mine/agent", "r.io/hostport-scheduler"},
	} {
		var got []string
		for _, match := range regexp.MustCompile(`image: "(.*):[^:]*"`).FindAllStringSubmatch(render(t, "--set=agent.enabled=true,"+values), -1) {
			got = append(got, match[1])
		}
		if got = slices.Compact(slices.Sorted(slices.Values(got))); !slices.Equal(got, want) { // the controller runs from the scheduler's image
			t.Errorf("%q: the images are %v, want %v", values, got, want)
		}
	}
}

func TestBadValuesAreNamed(t *testing.T) {
	t.Parallel()
	for flag, want := range map[string]string{
		"--set=registry=https://example.com":                "without https://",
		"--set=registry=example.com/Team":                   "in lower case",
		"--kube-version=1.33":                               "needs Kubernetes 1.34",
		"--set=claims.ttl=0s":                               "/claims/ttl",
		"--set=controller.enabled=false":                    "remove the value",
		"--set=defaultPool=all":                             "/defaultPool",
		"--set=capacity.enabled=true,policies.mutate=false": "capacity.enabled needs",
		"--set=scheduler.replica=1":                         "replica",
		"--set=policies.staticPorts.action=Refuse":          "/policies/staticPorts/action",
		"--set=nodePortRange=30000..32767":                  "/nodePortRange",
		"--set=schedulerName=it's":                          "/schedulerName",
		"--set=schedulerName=default-scheduler":             "Replacing the default scheduler",
		"--set=pools[0].name=default,pools[0].ports=1":      "set poolSource to Config",
	} {
		_, err := testenv.RenderChart(flag)
		if err := refusal(err, want); err != nil {
			t.Errorf("%s: %v", flag, err)
		}
	}
}

func TestValuesSavedOnWindows(t *testing.T) {
	t.Parallel()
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
	testenv.RunScheduler(t, testenv.Program(t, "scheduler"), kubeconfig, "", "--config="+filepath.Join(testenv.Root(), "manifests", "default-scheduler-config.yaml"))
}
