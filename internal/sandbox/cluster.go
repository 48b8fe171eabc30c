package sandbox

import (
	"context"
	_ "embed" // for go:embed
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"hostports.dev/scheduler/internal/kube/client"
	pluginview "hostports.dev/scheduler/internal/kubectl/cluster"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/sandbox/controlplane"
	"hostports.dev/scheduler/manifests"
)

// The sandbox starts each program by running its own executable with one of these as the first argument.
const (
	Etcd        = "etcd"
	APIServer   = "kube-apiserver"
	Controllers = "kube-controller-manager"
	Scheduler   = "scheduler"
	Controller  = "controller"
)

const (
	// controllers make pods from workloads, remove them with their owners, publish declared ports and bind volumes.
	controllers = "deployment,replicaset,statefulset,daemonset,job,cronjob,garbagecollector,namespace,endpointslice,persistentvolume-binder,pvc-protection"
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
	if _, err := c.create(ctx, manifests.Install, apiextensionsv1.GroupName); err != nil {
		return err
	}
	if _, err := c.create(ctx, clusterManifest); err != nil {
		return err
	}
	if err := errors.Join(c.createVolumes(ctx), standInForKubelets(ctx, c.client)); err != nil {
		return err
	}
	c.say("Starting the scheduler, the controller, and Kubernetes' controllers for workloads...")
	config, err := c.writeSchedulerConfig(ctx)
	if err != nil {
		return err
	}
	scheduler, schedulerErr := c.kubeconfigOf("hostport-scheduler")
	controller, controllerErr := c.kubeconfigOf("hostport-controller")
	webhookPort, portErr := controlplane.FreePort()
	api, apiErr := client.New(c.Config)
	if err := errors.Join(schedulerErr, controllerErr, portErr, apiErr); err != nil {
		return err
	}
	if err := c.run(self, Controller, controller, "--listen-address=127.0.0.1:0", "--lease-duration=24h", fmt.Sprint("--webhook-url=https://127.0.0.1:", webhookPort)); err != nil {
		return err
	}
	if err := until(ctx, "the controller to create the default pool", func() error {
		_, err := api.Pools().Get(ctx, podports.DefaultPool, metav1.GetOptions{})
		return err
	}); err != nil {
		return err
	}
	return errors.Join(
		c.run(self, Scheduler, scheduler, "--config="+config, "--secure-port=0"),
		c.run(self, Controllers, c.Kubeconfig, "--controllers="+controllers, "--leader-elect=false", "--secure-port=0"),
	)
}

// kubeconfigOf writes a kubeconfig for one of the chart's ServiceAccounts. The chart's
// policies let only those assign ports and write claims.
func (c *cluster) kubeconfigOf(account string) (string, error) {
	config, path := *c.Config, filepath.Join(c.Dir, account+".kubeconfig")
	config.Impersonate = rest.ImpersonationConfig{UserName: "system:serviceaccount:kube-system:" + account, Groups: []string{"system:masters"}}
	return path, controlplane.WriteKubeconfig(&config, path)
}

func (c *cluster) writeSchedulerConfig(ctx context.Context) (string, error) {
	stored, err := c.client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, pluginview.ConfigMapName, metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	path := filepath.Join(c.Dir, "scheduler-config.yaml")
	return path, os.WriteFile(path, []byte(stored.Data[pluginview.ConfigMapKey]), 0o600)
}

// run starts a program that talks to the API server.
func (c *cluster) run(self, program, kubeconfig string, flags ...string) error {
	p, err := controlplane.Command{self, program, "--kubeconfig=" + kubeconfig}.Start(filepath.Join(c.Dir, program+".log"), flags...)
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
