package command

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	featuretesting "k8s.io/component-base/featuregate/testing"
	"k8s.io/klog/v2"
	"k8s.io/klog/v2/ktesting"
	"k8s.io/kubernetes/cmd/kube-scheduler/app"
	appconfig "k8s.io/kubernetes/cmd/kube-scheduler/app/config"
	"k8s.io/kubernetes/cmd/kube-scheduler/app/options"
	"k8s.io/kubernetes/pkg/features"
	"k8s.io/kubernetes/pkg/scheduler"
	schedulerconfig "k8s.io/kubernetes/pkg/scheduler/apis/config"

	"hostports.dev/scheduler/manifests"
)

type setupFunc func(context.Context, *options.Options, ...app.Option) (*appconfig.CompletedConfig, *scheduler.Scheduler, error)

// versionServer answers /version as an API server of that minor version does, and nothing else.
func versionServer(t *testing.T, minor string) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/version" {
			http.NotFound(w, r)
			return
		}
		_, _ = w.Write([]byte(`{"major": "1", "minor": "` + minor + `"}`))
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func configFlag(t *testing.T, config string) string {
	path := filepath.Join(t.TempDir(), "config.yaml")
	must(t, os.WriteFile(path, []byte(config), 0o600))
	return "--config=" + path
}

// start parses the flags and calls setup. It also returns what that logged.
func start(t *testing.T, setup setupFunc, args ...string) (*appconfig.CompletedConfig, string, error) {
	t.Helper()
	opts, flags := options.NewOptions(), pflag.NewFlagSet("", pflag.ContinueOnError)
	for _, set := range opts.Flags.FlagSets {
		flags.AddFlagSet(set)
	}
	must(t, flags.Parse(append([]string{"--secure-port=0"}, args...)))
	logger := ktesting.NewLogger(ktesting.NopTL{}, ktesting.NewConfig(ktesting.BufferLogs(true), ktesting.Verbosity(0)))
	c, _, err := setup(klog.NewContext(t.Context(), logger), opts)
	return c, logger.GetSink().(ktesting.Underlier).GetBuffer().String(), err
}

func TestFlagsAreKubeSchedulers(t *testing.T) {
	describe := func(cmd *cobra.Command) (flags []string) {
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			flags = append(flags, f.Name+" "+f.Value.Type()+" "+f.DefValue+" "+strings.Join(f.Annotations[cobra.BashCompFilenameExt], ","))
		})
		return flags
	}
	if diff := cmp.Diff(describe(app.NewSchedulerCommand()), describe(New())); diff != "" {
		t.Errorf("-kube-scheduler +ours:\n%s", diff)
	}
}

// These are the flags that pass through code of ours. kube-scheduler's options apply the rest.
var configFlags = []string{
	"--profiling=false", "--contention-profiling=false", "--kube-api-content-type=application/json", "--kube-api-qps=7", "--kube-api-burst=8",
	"--leader-elect-lease-duration=50s", "--leader-elect-renew-deadline=40s", "--leader-elect-retry-period=3s",
	"--leader-elect-resource-name=other", "--leader-elect-resource-namespace=elsewhere", "--pod-max-in-unschedulable-pods-duration=9s",
}

// outcome is what the flags and the file decide, apart from the profiles.
type outcome struct {
	Config               schedulerconfig.KubeSchedulerConfiguration
	Flagz                map[string]string
	Host, Lease          string
	QPS                  float32
	Unschedulable, Renew time.Duration
}

func outcomeOf(t *testing.T, setup setupFunc, args []string) outcome {
	t.Helper()
	c, _, err := start(t, setup, args...)
	must(t, err)
	o := outcome{Config: c.ComponentConfig, Flagz: c.Flagz.GetFlagz(), Host: c.KubeConfig.Host, QPS: c.KubeConfig.QPS, Unschedulable: c.PodMaxInUnschedulablePodsDuration}
	o.Config.Profiles, o.Config.DelayCacheUntilActive = nil, false
	if c.LeaderElection != nil {
		o.Lease, o.Renew = c.LeaderElection.Lock.Describe(), c.LeaderElection.RenewDeadline
	}
	return o
}

func TestFlagsActAsInKubeScheduler(t *testing.T) {
	master, file := "--master="+versionServer(t, "99"), configFlag(t, header+"parallelism: 3\nclientConnection: {qps: 11}\nleaderElection: {resourceName: mine}\n")
	for name, args := range map[string][]string{
		"flags alone":        append([]string{master}, configFlags...),
		"a file alone":       {master, file},
		"a file and flags":   append([]string{master, file}, configFlags...),
		"no leader election": {master, file, "--leader-elect=false"},
	} {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(outcomeOf(t, app.Setup, args), outcomeOf(t, Setup, args)); diff != "" {
				t.Errorf("-kube-scheduler +ours:\n%s", diff)
			}
		})
	}
}

const header = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"

func TestLeaseMustSuitTheProfiles(t *testing.T) {
	const (
		beside    = header + "profiles: [{schedulerName: games}]\n"
		replacing = header + "profiles: [{schedulerName: games}, {schedulerName: default-scheduler}]\n"
		starves   = "Only one of the two can lead"
		competes  = "both bind the same pods"
	)
	master := "--master=" + versionServer(t, "99")
	for name, tc := range map[string]struct {
		config           string
		flags            []string
		coordinated      bool
		warning, refusal string
	}{
		"built in":                       {config: string(manifests.SchedulerConfig)},
		"name left out":                  {config: beside, warning: starves},
		"name written out":               {config: beside + "leaderElection: {resourceName: kube-scheduler}", warning: starves},
		"name from a flag":               {config: string(manifests.SchedulerConfig), flags: []string{"--leader-elect-resource-name=kube-scheduler"}, warning: starves},
		"name corrected by a flag":       {config: beside, flags: []string{"--leader-elect-resource-name=games"}},
		"another namespace":              {config: beside + "leaderElection: {resourceNamespace: games}"},
		"no election":                    {config: beside + "leaderElection: {leaderElect: false}", coordinated: true},
		"replacing":                      {config: replacing},
		"replacing, under another lease": {config: replacing + "leaderElection: {resourceName: games}", warning: competes},
		"coordinated":                    {config: string(manifests.SchedulerConfig), coordinated: true, refusal: "CoordinatedLeaderElection=false"},
		"coordinated, replacing":         {config: replacing, coordinated: true, refusal: "CoordinatedLeaderElection=false"},
	} {
		t.Run(name, func(t *testing.T) {
			featuretesting.SetFeatureGateDuringTest(t, utilfeature.DefaultFeatureGate, features.CoordinatedLeaderElection, tc.coordinated)
			_, log, err := start(t, Setup, append(tc.flags, master, configFlag(t, tc.config))...)
			if (err != nil) != (tc.refusal != "") || err != nil && !strings.Contains(err.Error(), tc.refusal) {
				t.Errorf("got %v, want the refusal %q", err, tc.refusal)
			}
			if strings.Contains(log, "Warning") != (tc.warning != "") || !strings.Contains(log, tc.warning) {
				t.Errorf("want the warning %q, got:\n%s", tc.warning, log)
			}
		})
	}
}

func TestSetupRefusesAnOlderServer(t *testing.T) {
	for minor, want := range map[string]string{"33": "needs 1.34 or later", "35+": "pass --emulated-version=1.35"} {
		if _, _, err := start(t, Setup, "--master="+versionServer(t, minor)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("1.%s: got %v, want %q", minor, err, want)
		}
	}
}
