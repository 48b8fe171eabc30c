// Package controlplane runs a real etcd and kube-apiserver as child processes,
// for the sandbox and the tests.
//
// The API server listens on loopback, refuses anonymous requests and enforces
// RBAC. etcd serves clients only on sockets in a private directory; if it has
// several members, they talk to each other on loopback. No controllers run:
// nothing makes pods from workloads, collects garbage or finishes the deletion
// of a bound pod or a namespace.
package controlplane

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// Options says which programs to run.
type Options struct {
	Etcd, APIServer Command
	// APIServerFlags come after the package's own flags.
	APIServerFlags []string
	// EtcdMembers and APIServers say how many of each to run. Zero means one.
	EtcdMembers, APIServers int
	// StorageFlags tells an API server which of the etcd members to use. Nil means all.
	StorageFlags func(server int, memberURLs []string) []string
	// Seed fills etcd before any API server starts. It may be nil.
	Seed func(ctx context.Context, etcdURL string) error
}

// ControlPlane is a running etcd and its API servers.
type ControlPlane struct {
	// Dir holds all data, credentials and logs. Stop removes it.
	Dir string
	// Config and the file Kubeconfig are an administrator's, for the first API server.
	Config     *rest.Config
	Kubeconfig string

	EtcdMembers, APIServers []*Server
}

// Start returns once every API server is ready.
func Start(ctx context.Context, options Options) (*ControlPlane, error) {
	dir, err := os.MkdirTemp("", "hostports-")
	if err != nil {
		return nil, err
	}
	c := &ControlPlane{Dir: dir, Kubeconfig: filepath.Join(dir, "kubeconfig")}
	if err := c.start(ctx, options); err != nil {
		return nil, errors.Join(err, c.Stop())
	}
	return c, nil
}

func (c *ControlPlane) start(ctx context.Context, options Options) error {
	if err := errors.Join(c.writeCredentials(), c.startEtcd(options)); err != nil {
		return err
	}
	if options.Seed != nil {
		if err := options.Seed(ctx, c.EtcdMembers[0].URL); err != nil {
			return fmt.Errorf("filling etcd: %w", err)
		}
	}
	for i := range max(options.APIServers, 1) {
		if err := c.startAPIServer(i, options); err != nil {
			return err
		}
		if err := c.AwaitReady(ctx); err != nil {
			return err
		}
	}
	c.Config = c.ConfigFor(c.APIServers[0])
	return WriteKubeconfig(c.Config, c.Kubeconfig)
}

func (c *ControlPlane) startEtcd(options Options) error {
	var peers []string
	for i := range max(options.EtcdMembers, 1) {
		name := numbered("etcd", i)
		url := "unix://" + c.path(name+".sock")
		member := &Server{URL: url, log: c.path(name + ".log"), command: append(slices.Clone(options.Etcd),
			"--name="+name,
			"--data-dir="+c.path(name),
			"--listen-client-urls="+url,
			"--advertise-client-urls="+url,
			"--quota-backend-bytes=8589934592",
			"--unsafe-no-fsync", // loses nothing when only the process is killed
			"--log-level=warn",
		)}
		c.EtcdMembers = append(c.EtcdMembers, member)
		if options.EtcdMembers <= 1 {
			member.command = append(member.command, "--listen-peer-urls=unix://"+c.path("peer.sock"))
			return member.Restart()
		}
		// A member cannot dial a peer's socket by its path.
		port, err := FreePort()
		if err != nil {
			return err
		}
		peerURL := "http://127.0.0.1:" + strconv.Itoa(port)
		member.command = append(member.command, "--listen-peer-urls="+peerURL, "--initial-advertise-peer-urls="+peerURL)
		peers = append(peers, name+"="+peerURL)
	}
	for _, member := range c.EtcdMembers {
		member.command = append(member.command, "--initial-cluster="+strings.Join(peers, ","))
		if err := member.Restart(); err != nil {
			return err
		}
	}
	return nil
}

func (c *ControlPlane) startAPIServer(i int, options Options) error {
	port, err := FreePort()
	if err != nil {
		return err
	}
	var members []string
	for _, member := range c.EtcdMembers {
		members = append(members, member.URL)
	}
	storage := []string{"--etcd-servers=" + strings.Join(members, ",")}
	if options.StorageFlags != nil {
		storage = options.StorageFlags(i, members)
	}
	server := &Server{URL: "https://127.0.0.1:" + strconv.Itoa(port), log: c.path(numbered("kube-apiserver", i) + ".log")}
	server.command = slices.Concat(options.APIServer, storage, []string{
		"--bind-address=127.0.0.1",
		"--advertise-address=127.0.0.1",
		"--endpoint-reconciler-type=none",
		"--secure-port=" + strconv.Itoa(port),
		"--tls-cert-file=" + c.path("server.crt"),
		"--tls-private-key-file=" + c.path("server.key"),
		"--token-auth-file=" + c.path("tokens.csv"),
		"--anonymous-auth=false",
		"--authorization-mode=Node,RBAC",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file=" + c.path("accounts.key"),
		"--service-account-signing-key-file=" + c.path("accounts.key"),
		"--service-cluster-ip-range=10.96.0.0/24",
		"--allow-privileged",
		"--enable-aggregator-routing",                   // a webhook's Service then has no endpoints, and its cluster IP is never dialled
		"--kubelet-preferred-address-types=InternalDNS", // no node has one, so "kubectl logs" never dials a made-up address
		// Both wait for controllers that do not run here.
		"--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
	}, options.APIServerFlags)
	c.APIServers = append(c.APIServers, server)
	return server.Restart()
}

// numbered names the servers of one kind: etcd, etcd-2, etcd-3.
func numbered(kind string, i int) string {
	if i == 0 {
		return kind
	}
	return kind + "-" + strconv.Itoa(i+1)
}

// ConfigFor returns an administrator's configuration for one of the API servers.
func (c *ControlPlane) ConfigFor(server *Server) *rest.Config {
	config := rest.CopyConfig(c.Config)
	config.Host = server.URL
	return config
}

// RestartAPIServer kills the first API server, and returns once another is ready in its place.
func (c *ControlPlane) RestartAPIServer(ctx context.Context) error {
	if err := c.APIServers[0].Restart(); err != nil {
		return err
	}
	return c.AwaitReady(ctx)
}

// AwaitReady returns once every API server is ready, and fails if a process has ended.
func (c *ControlPlane) AwaitReady(ctx context.Context) error {
	for _, server := range c.APIServers {
		client, err := kubernetes.NewForConfig(c.ConfigFor(server))
		if err != nil {
			return err
		}
		err = wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, 3*time.Minute, true, func(ctx context.Context) (bool, error) {
			for _, p := range c.Processes() {
				if p.Exited() {
					return false, fmt.Errorf("%s ends:\n%s", filepath.Base(p.Log), p.LogTail())
				}
			}
			return client.RESTClient().Get().AbsPath("/readyz").Do(ctx).Error() == nil, nil
		})
		if err != nil {
			return fmt.Errorf("waiting for the API server: %w", err)
		}
	}
	return nil
}

// Processes returns the etcd members' processes, and then the API servers'.
func (c *ControlPlane) Processes() (processes []*Process) {
	for _, server := range slices.Concat(c.EtcdMembers, c.APIServers) {
		processes = append(processes, server.Process)
	}
	return processes
}

// Stop ends every process and removes Dir.
func (c *ControlPlane) Stop() error {
	for _, process := range slices.Backward(c.Processes()) {
		process.Stop()
	}
	return os.RemoveAll(c.Dir)
}

func (c *ControlPlane) path(name string) string { return filepath.Join(c.Dir, name) }

func (c *ControlPlane) writeCredentials() error {
	serverCert, serverKey, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, []string{"localhost"})
	if err != nil {
		return err
	}
	accountsKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return err
	}
	token := rand.Text()
	c.Config = &rest.Config{
		BearerToken:     token,
		TLSClientConfig: rest.TLSClientConfig{CAData: serverCert},
		QPS:             -1,
	}
	return errors.Join(
		os.WriteFile(c.path("server.crt"), serverCert, 0o600),
		os.WriteFile(c.path("server.key"), serverKey, 0o600),
		os.WriteFile(c.path("accounts.key"), accountsKey, 0o600),
		os.WriteFile(c.path("tokens.csv"), []byte(token+",admin,admin,system:masters\n"), 0o600),
	)
}

// WriteKubeconfig saves a client configuration that authenticates by token.
func WriteKubeconfig(config *rest.Config, path string) error {
	const name = "sandbox"
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: config.Host, CertificateAuthorityData: config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: config.BearerToken, Impersonate: config.Impersonate.UserName, ImpersonateGroups: config.Impersonate.Groups}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}, path)
}

// FreePort returns a loopback TCP port on which nothing listens just now.
func FreePort() (int, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return 0, err
	}
	return int(listener.Addr().(*net.TCPAddr).AddrPort().Port()), listener.Close()
}
