package integration

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/leaderelection"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/cmd/kube-scheduler/app"
	"k8s.io/kubernetes/cmd/kube-scheduler/app/options"

	"hostports.dev/scheduler/internal/sandbox/controlplane"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
	"hostports.dev/scheduler/pkg/command"
	"hostports.dev/scheduler/pkg/plugins/hostports"
	"hostports.dev/scheduler/test/faults/proxy"
	"hostports.dev/scheduler/test/testenv"
)

// replica runs a scheduler as app.Run does, with the election if config asks for one.
// steps returns what it has asked the API server for so far, of the steps of a takeover.
func (e env) replica(config string, plugins ...app.Option) (steps func() []string, stop func()) {
	e.Helper()
	p, err := proxy.Start(cluster.Config)
	e.must(err)
	e.Cleanup(p.Close)
	steps = recordSteps(p)

	opts, dir := options.NewOptions(), e.TempDir()
	opts.ConfigFile, opts.Deprecated.Kubeconfig, opts.SecureServing.BindPort = filepath.Join(dir, "config.yaml"), filepath.Join(dir, "kubeconfig"), 0
	e.must(os.WriteFile(opts.ConfigFile, []byte(config), 0o600))
	e.must(controlplane.WriteKubeconfig(p.Config, opts.Deprecated.Kubeconfig))
	ctx, cancel := context.WithCancel(e.Context())
	c, sched, err := command.Setup(ctx, opts, plugins...)
	e.must(err)

	var running sync.WaitGroup
	lead := func(ctx context.Context) {
		c.InformerFactory.Start(ctx.Done())
		c.InformerFactory.WaitForCacheSync(ctx.Done())
		if sched.WaitForHandlersSync(ctx) == nil {
			sched.Run(ctx)
		}
	}
	if c.LeaderElection == nil {
		running.Go(func() { lead(ctx) })
	} else {
		c.LeaderElection.Callbacks = leaderelection.LeaderCallbacks{OnStartedLeading: lead, OnStoppedLeading: func() {}}
		running.Go(func() { leaderelection.RunOrDie(ctx, *c.LeaderElection) })
	}
	stop = sync.OnceFunc(func() {
		cancel()
		running.Wait()
		c.InformerFactory.Shutdown()
		c.EventBroadcaster.Shutdown()
	})
	e.Cleanup(stop)
	return steps, stop
}

// recordSteps notes the first request of each kind, as it arrives.
func recordSteps(p *proxy.Proxy) func() []string {
	var mu sync.Mutex
	var steps []string
	p.Intercept(func(x *proxy.Exchange) {
		var step string
		switch {
		case x.Resource == "leases" && x.Verb == "get":
			step = "stand"
		case x.Resource == "leases":
			step = "lead"
		case x.Resource == "pods" && x.Verb == "patch" && strings.Contains(string(x.Body), "resourceVersion"):
			step = "fence"
		case x.Resource == "pods" && strings.Contains(x.Query.Get("fieldSelector"), "status.phase"):
			step = "list"
		case x.IsBind():
			step = "bind"
		}
		mu.Lock()
		if step != "" && !slices.Contains(steps, step) {
			steps = append(steps, step)
		}
		mu.Unlock()
		x.Pass()
	})
	return func() []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(steps)
	}
}

// withElection has replicas compete for a lease in the test's namespace.
func (e env) withElection(config string) string {
	return strings.Replace(config, "leaderElect: false", fmt.Sprintf(
		"leaderElect: true, resourceNamespace: %s, resourceName: lease, leaseDuration: 10m, renewDeadline: 5m, retryPeriod: 100ms", e.namespace), 1)
}

// releasedLease is what a leader leaves behind when it is stopped.
func (e env) releasedLease() {
	_, err := cluster.Client.CoordinationV1().Leases(e.namespace).Create(e.Context(), testenv.ReleasedLease("lease"), metav1.CreateOptions{})
	e.must(err)
}

func (e env) wantSteps(got []string, want ...string) {
	e.Helper()
	if !slices.Equal(got, want) {
		e.Errorf("the scheduler's steps were %q, want %q", got, want)
	}
}

func TestTakeoverComesFirstThoughAPluginStartsTheInformers(t *testing.T) {
	for name, startAndWait := range map[string]func(context.Context, informers.SharedInformerFactory){
		"Start": func(ctx context.Context, f informers.SharedInformerFactory) {
			f.Start(ctx.Done())
			f.WaitForCacheSync(ctx.Done())
		},
		"StartWithContext": func(ctx context.Context, f informers.SharedInformerFactory) {
			f.StartWithContext(ctx)
			f.WaitForCacheSyncWithContext(ctx)
		},
	} {
		eager := app.WithPlugin("Saboteur", func(ctx context.Context, _ runtime.Object, h fwk.Handle) (fwk.Plugin, error) {
			startAndWait(ctx, h.SharedInformerFactory())
			return saboteur{}, nil
		})
		for _, want := range [][]string{{"fence", "list", "bind"}, {"stand", "lead", "fence", "list", "bind"}} {
			elect := slices.Contains(want, "lead")
			t.Run(fmt.Sprintf("%s/election=%t", name, elect), func(t *testing.T) {
				e := newEnv(t)
				e.node("n1", nil)
				pod, config := cluster.Create(t, e.pod("waiting", "p: tcp")), withSaboteur("7000")
				if elect {
					e.releasedLease()
					config = e.withElection(config)
				}
				steps, _ := e.replica(config, eager)
				e.gets(pod, 7000)
				e.wantSteps(steps(), want...)
			})
		}
	}
}

func TestPluginAloneStartsOnlyWithTheExplicitOption(t *testing.T) {
	setup := func(plugin hostports.Options) error {
		opts := options.NewOptions()
		opts.ConfigFile, opts.SecureServing.BindPort = filepath.Join(t.TempDir(), "config.yaml"), 0
		config := strings.Replace(poolConfig("7000"), "clientConnection: {", fmt.Sprintf("clientConnection: {kubeconfig: %q, ", cluster.Kubeconfig), 1)
		testenv.Must(t, os.WriteFile(opts.ConfigFile, []byte(config), 0o600))
		_, _, err := app.Setup(t.Context(), opts, app.WithPlugin(hostports.Name, hostports.NewFactory(plugin)))
		return err
	}
	if err := setup(hostports.Options{}); !strings.Contains(fmt.Sprint(err), "build the scheduler with command.New") {
		t.Errorf("without the option, the start gives %v", err)
	}
	testenv.Must(t, setup(hostports.Options{UnsafeWithoutTakeover: true}))
}

func TestStandbyTakesOverFromAStoppedLeader(t *testing.T) {
	e := newEnv(t)
	e.node("n1", nil)
	e.releasedLease()
	e.install(v1alpha1.HostPortLeaders)
	config := e.withElection(poolConfig("7000"))
	_, stopLeader := e.replica(config)
	first := e.binds(e.pod("first", "p: tcp"))
	firstLeader := e.announced()
	steps, _ := e.replica(config)
	second := e.waits(e.pod("second", "p: tcp"), exhausted)
	testenv.Eventually(t, func() error {
		if len(steps()) == 0 {
			return errors.New("the standby has not read the lease")
		}
		return nil
	})
	e.wantSteps(steps(), "stand")

	stopLeader()
	cluster.Delete(t, e.waits(e.pod("third", "p: tcp"), exhausted)) // so the standby leads, and knows of the first
	cluster.Delete(t, first)
	e.gets(second, 7000)
	e.wantSteps(steps(), "stand", "lead", "fence", "list", "bind")
	if e.announced() == firstLeader {
		t.Error("the lease has not changed hands")
	}
}

// announced returns the holder of the test's lease, and checks that the HostPortLeader names it too.
func (e env) announced() string {
	e.Helper()
	lease, err := cluster.Client.CoordinationV1().Leases(e.namespace).Get(e.Context(), "lease", metav1.GetOptions{})
	e.must(err)
	leader, err := e.api().Leaders(e.namespace).Get(e.Context(), "lease", metav1.GetOptions{})
	e.must(err)
	if leader.Holder != *lease.Spec.HolderIdentity {
		e.Errorf("%s has bound a pod, and the HostPortLeader names %s", *lease.Spec.HolderIdentity, leader.Holder)
	}
	return leader.Holder
}

// The series outlive the schedulers of earlier tests, so this one looks for its own writes.
func TestInformersReportMetrics(t *testing.T) {
	e := start(t, "7000")
	before := map[string]float64{}
	version := func(resource string) float64 {
		return e.metric("informer_store_resource_version", "name", "kube-scheduler", "resource", resource)
	}
	for _, resource := range []string{"pods", "nodes"} {
		before[resource] = version(resource)
	}
	e.node("n2", nil)
	e.binds(e.pod("a", "p: tcp"))
	testenv.Eventually(t, func() error {
		for resource, was := range before {
			if version(resource) <= was {
				return fmt.Errorf("informer_store_resource_version of %s stays at %v", resource, was)
			}
		}
		return nil
	})
}
