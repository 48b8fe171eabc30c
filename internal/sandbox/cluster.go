package sandbox

import (
	"bytes"
	"context"
	_ "embed" // for go:embed
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/resource"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"hostports.dev/scheduler/examples"
	"hostports.dev/scheduler/internal/client"
	"hostports.dev/scheduler/internal/controlplane"
	pluginview "hostports.dev/scheduler/internal/kubectl/cluster"
	"hostports.dev/scheduler/manifests"
)

// The sandbox starts each program by running its own executable with one of these as the first argument.
const (
	Etcd        = "etcd"
	APIServer   = "kube-apiserver"
	Controllers = "kube-controller-manager"
	Scheduler   = "scheduler"
)

const (
	// controllers make pods from workloads, and remove them with their owners.
	controllers = "deployment,replicaset,statefulset,daemonset,job,cronjob,garbagecollector,namespace"
	// patience bounds every wait, generously enough for a busy machine.
	patience = 3 * time.Minute
)

//go:embed cluster.yaml
var clusterManifest []byte

var errExited = errors.New("a program of the sandbox has exited")

type cluster struct {
	*controlplane.ControlPlane
	client   kubernetes.Interface
	children []*controlplane.Process
	out      io.Writer
	fail     context.CancelCauseFunc
}

func (c *cluster) say(format string, args ...any) {
	_, _ = fmt.Fprintf(c.out, format+"\n", args...) // the sandbox keeps running if its output is closed
}

func (c *cluster) start(ctx context.Context) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	c.say("Starting a real etcd and kube-apiserver on loopback...")
	c.ControlPlane, err = controlplane.Start(ctx, controlplane.Options{Etcd: controlplane.Command{self, Etcd}, APIServer: controlplane.Command{self, APIServer}})
	if err != nil {
		return err
	}
	for _, p := range c.Processes() {
		go c.supervise(p)
	}
	if c.client, err = kubernetes.NewForConfig(c.Config); err != nil {
		return err
	}
	c.say("Registering three nodes. No containers run: the sandbox reports each bound pod as ready.")
	for _, manifest := range [][]byte{manifests.SummaryCRD, manifests.CRD, clusterManifest} {
		if _, err := c.create(ctx, manifest); err != nil {
			return err
		}
	}
	if err := standInForKubelets(ctx, c.client); err != nil {
		return err
	}
	c.say("Starting the scheduler, and Kubernetes' controllers for workloads...")
	config, err := c.writeSchedulerConfig(ctx)
	if err != nil {
		return err
	}
	pools, err := client.NewPools(c.Config)
	if err != nil {
		return err
	}
	// A scheduler that starts before the CRD is served refuses every request until it next lists the pools.
	if err := until(ctx, "the HostPortPool resource", func() error {
		_, err := pools.List(ctx, metav1.ListOptions{})
		return err
	}); err != nil {
		return err
	}
	// The chart's policies, should the user apply them, let only this user assign ports.
	asScheduler, kubeconfig := *c.Config, filepath.Join(c.Dir, "scheduler.kubeconfig")
	asScheduler.Impersonate = rest.ImpersonationConfig{UserName: "system:serviceaccount:kube-system:hostport-scheduler", Groups: []string{"system:masters"}}
	if err := controlplane.WriteKubeconfig(&asScheduler, kubeconfig); err != nil {
		return err
	}
	return errors.Join(
		c.run(self, Scheduler, kubeconfig, "--config="+config),
		c.run(self, Controllers, c.Kubeconfig, "--controllers="+controllers, "--leader-elect=false"),
	)
}

func (c *cluster) writeSchedulerConfig(ctx context.Context) (string, error) {
	stored, err := c.client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, pluginview.ConfigMapName, metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	path := filepath.Join(c.Dir, "scheduler-config.yaml")
	return path, os.WriteFile(path, []byte(stored.Data[pluginview.ConfigMapKey]), 0o600)
}

// run starts a program that talks to the API server and opens no port of its own.
func (c *cluster) run(self, program, kubeconfig string, flags ...string) error {
	p, err := controlplane.Command{self, program, "--kubeconfig=" + kubeconfig, "--secure-port=0"}.Start(filepath.Join(c.Dir, program+".log"), flags...)
	if err == nil {
		c.children = append(c.children, p)
		go c.supervise(p)
	}
	return err
}

func (c *cluster) supervise(p *controlplane.Process) {
	<-p.Done
	c.fail(fmt.Errorf("%w; %s ends:\n%s", errExited, filepath.Base(p.Log), p.LogTail()))
}

func (c *cluster) stop() error {
	for _, p := range c.children {
		p.Stop()
	}
	if c.ControlPlane != nil {
		if err := c.Stop(); err != nil {
			return err
		}
	}
	c.say("\nStopped the cluster and removed its files.")
	return nil
}

// cacheDir keeps the discovery cache out of the user's home directory.
func (c *cluster) cacheDir() string { return filepath.Join(c.Dir, "cache") }

// create creates a manifest's objects, by default in the default namespace, and
// returns how many pods they are going to make.
func (c *cluster) create(ctx context.Context, manifest []byte) (pods int64, err error) {
	var infos []*resource.Info
	// A new resource takes a moment to be served.
	if err := until(ctx, "the kinds of a manifest", func() (err error) {
		flags := &genericclioptions.ConfigFlags{KubeConfig: &c.Kubeconfig, CacheDir: new(c.cacheDir())}
		infos, err = resource.NewBuilder(flags.WithDiscoveryBurst(300)).Unstructured().NamespaceParam(metav1.NamespaceDefault).DefaultNamespace().
			Stream(bytes.NewReader(manifest), "manifest").Do().Infos()
		return err
	}); err != nil {
		return 0, err
	}
	for _, info := range infos {
		created, err := resource.NewHelper(info.Client, info.Mapping).WithFieldValidation(metav1.FieldValidationStrict).Create(info.Namespace, false, info.Object)
		if err != nil {
			return 0, fmt.Errorf("creating %s: %w", info.ObjectName(), err)
		}
		for _, field := range []string{"replicas", "parallelism"} {
			n, _, _ := unstructured.NestedInt64(created.(*unstructured.Unstructured).Object, "spec", field)
			pods += n
		}
	}
	return pods, nil
}

func (c *cluster) createExamples(ctx context.Context) (pods int64, err error) {
	files, err := fs.ReadDir(examples.Files, ".")
	if err != nil {
		return 0, err
	}
	for _, file := range files {
		c.say("Creating examples/%s", file.Name())
		manifest, err := examples.Files.ReadFile(file.Name())
		if err != nil {
			return 0, err
		}
		n, err := c.create(ctx, manifest)
		if err != nil {
			return 0, err
		}
		pods += n
	}
	return pods, nil
}

// until calls check until it returns nil.
func until(ctx context.Context, what string, check func() error) error {
	var last error
	err := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, patience, true, func(context.Context) (bool, error) {
		last = check()
		return last == nil, nil
	})
	if err != nil {
		return fmt.Errorf("waiting for %s: %w", what, errors.Join(err, last))
	}
	return nil
}
