// Package probe owns the helper that runs inside users' pods: as an exec probe or hook, and to render their files. The
// kubelet finds a probe's port only among the declared ones, and expands no variable that comes from an annotation.
//
// It starts once for every probe, so it links nothing from Kubernetes, and no gRPC library.
package probe

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// PodIPVariable holds the pod's address, which is where the kubelet sends a probe that names no host.
const PodIPVariable = "HOSTPORTS_POD_IP"

const usage = `usage: probe tcp  --port=NAME [--host=HOST] [--timeout=1s]
       probe http --port=NAME [--host=HOST] [--timeout=1s] [--scheme=HTTPS] [--protocol=HTTP2] [--path=PATH] [--header=NAME:VALUE]...
       probe grpc --port=NAME [--host=HOST] [--timeout=1s] [--scheme=HTTPS] [--service=NAME]
       probe hook --port=NAME [--host=HOST] [--scheme=HTTPS] [--path=PATH] [--header=NAME:VALUE]...
       probe install DIRECTORY
       probe render [--expand=VOLUME]... [--replace=REQUEST:OLD:COUNT:VOLUME/PATH]... [--secret=VOLUME]...
The first four also take --offset=N for a later port of a block, and --number=N for the port that a request is forwarded to`

// Process is what the program has around it.
type Process struct {
	LookupEnv func(name string) (string, bool)
	// Root is the directory that has the volumes to render, under in and out.
	Root string
	Log  io.Writer
}

// check is one probe.
type check struct {
	address, scheme, protocol, path, service string
	header                                   http.Header
}

// Run runs the command line, and returns nil if the probe has passed.
func (p Process) Run(ctx context.Context, args []string) error {
	switch {
	case len(args) == 0:
		return errors.New(usage)
	case len(args) == 2 && args[0] == "install":
		return install(args[1])
	case args[0] == "render":
		return p.render(args[1:])
	}
	return p.connect(ctx, strings.ToLower(args[0]), args[1:])
}

func (p Process) connect(ctx context.Context, kind string, args []string) error {
	c := &check{header: http.Header{}}
	run := map[string]func(context.Context) error{"tcp": c.tcp, "http": c.http, "grpc": c.grpc, "hook": c.hook}[kind]
	if run == nil {
		return errors.New(usage)
	}
	timeout := time.Second
	if kind == "hook" {
		timeout = math.MaxInt64 // the kubelet sets none
	}
	flags := flag.NewFlagSet("probe", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	name, host, number, offset := flags.String("port", "", ""), flags.String("host", "", ""), flags.Int("number", 0, ""), flags.Int("offset", 0, "")
	flags.DurationVar(&timeout, "timeout", timeout, "")
	flags.StringVar(&c.scheme, "scheme", "http", "")
	flags.StringVar(&c.protocol, "protocol", "", "")
	flags.StringVar(&c.path, "path", "", "")
	flags.StringVar(&c.service, "service", "", "")
	flags.Func("header", "", func(header string) error {
		name, value, ok := strings.Cut(header, ":")
		if c.header.Add(name, value); !ok {
			return errors.New("write NAME:VALUE")
		}
		return nil
	})
	if err := flags.Parse(args); err != nil {
		return fmt.Errorf("%w\n%s", err, usage)
	} else if flags.NArg() > 0 || *name == "" || *offset < 0 || *number < 0 {
		return errors.New(usage)
	}
	assigned, err := p.portOf(*name)
	if err != nil {
		return err
	}
	if *host == "" {
		if *host, _ = p.LookupEnv(PodIPVariable); *host == "" {
			return fmt.Errorf("the variable %s is not set: set it from status.podIP, or give --host", PodIPVariable)
		}
	}
	c.address, c.scheme = net.JoinHostPort(*host, strconv.Itoa(cmp.Or(*number, assigned)+*offset)), strings.ToLower(c.scheme)
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return run(ctx)
}

// portOf returns the number that a request was assigned.
func (p Process) portOf(request string) (int, error) {
	variable := "HOSTPORT_" + strings.ToUpper(strings.ReplaceAll(strings.TrimSpace(request), "-", "_"))
	value, _ := p.LookupEnv(variable)
	port, err := strconv.ParseUint(value, 10, 16)
	if err != nil {
		return 0, fmt.Errorf("the variable %q is %q, and not a port: give the name of one of the pod's requests", variable, value)
	}
	return int(port), nil
}

func (c *check) tcp(ctx context.Context) error {
	conn, err := dial(ctx, "tcp", c.address)
	if err == nil {
		_ = conn.Close() // the connection was all that was asked for
	}
	return err
}

// dial sets the kubelet's linger time of one second.
func dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if tcp, ok := conn.(*net.TCPConn); ok {
		err = tcp.SetLinger(1)
	}
	return conn, err
}

// install copies this program into a directory, for containers of any user.
func install(dir string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	source, err := os.Open(self)
	if err != nil {
		return err
	}
	target, err := os.Create(filepath.Join(dir, "probe"))
	if err == nil {
		_, err = io.Copy(target, source)
		err = errors.Join(err, target.Chmod(0o755), target.Close())
	}
	return errors.Join(err, source.Close())
}
