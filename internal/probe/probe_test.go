package probe

import (
	"crypto/tls"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/fstest"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	kubelet "k8s.io/kubernetes/pkg/probe"
	kubeletgrpc "k8s.io/kubernetes/pkg/probe/grpc"
	kubelethttp "k8s.io/kubernetes/pkg/probe/http"
)

func run(t *testing.T, port int, args ...string) error {
	variables := map[string]string{"HOSTPORT_MY_WEB": strconv.Itoa(port), PodIPVariable: "127.0.0.1"}
	return Process{LookupEnv: lookUpIn(variables)}.Run(t.Context(), append([]string{args[0], "--port=my-web", "--timeout=30s"}, args[1:]...))
}

func lookUpIn(variables map[string]string) func(string) (string, bool) {
	return func(name string) (string, bool) {
		value, ok := variables[name]
		return value, ok
	}
}

func portOf(listener net.Listener) int { return listener.Addr().(*net.TCPAddr).Port }

// The kubelet's own prober and ours ask the same server. They must send the same requests, and reach the same verdict.
func TestHTTPIsTheKubelets(t *testing.T) {
	var mu sync.Mutex
	var seen []string
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		agent, _, _ := strings.Cut(r.UserAgent(), "/") // the library does not know its version here
		r.Header.Del("User-Agent")
		seen = append(seen, fmt.Sprint(r.Proto, r.Method, r.Host, r.RequestURI, agent, r.Header))
		mu.Unlock()
		switch word := strings.TrimPrefix(r.URL.Path, "/"); word {
		case "moved":
			http.Redirect(w, r, "/"+r.URL.Query().Get("to"), http.StatusFound)
		case "away":
			http.Redirect(w, r, "http://localhost:1/", http.StatusFound)
		case "loop":
			http.Redirect(w, r, "/loop", http.StatusFound)
		case "endless":
			for r.Context().Err() == nil {
				_, _ = w.Write(make([]byte, 1024))
			}
		default:
			if code, err := strconv.Atoi(word); err == nil {
				w.WriteHeader(code)
			}
		}
	})
	plain, secure := httptest.NewUnstartedServer(handler), httptest.NewUnstartedServer(handler)
	plain.Config.Protocols, secure.EnableHTTP2 = new(http.Protocols), true
	plain.Config.Protocols.SetHTTP1(true)
	plain.Config.Protocols.SetUnencryptedHTTP2(true)
	plain.Start()
	defer plain.Close()
	secure.StartTLS()
	defer secure.Close()

	type headers = []v1.HTTPHeader
	passed := 0
	cases := []v1.HTTPGetAction{
		{}, {Path: "200"}, {Path: "/204"}, {Path: "/304"}, {Path: "/399"}, {Path: "/400"}, {Path: "/503"}, {Path: "/endless"},
		{Path: "/moved?to=200"}, {Path: "/moved?to=500"}, {Path: "/away"}, {Path: "/loop"},
		{Path: "/a b?$(X)=`id`;#c"}, {Path: "/%zz"}, {Path: "//elsewhere.invalid/200"},
		{Scheme: v1.URISchemeHTTPS}, {Scheme: v1.URISchemeHTTPS, Path: "/500"}, {Protocol: new(v1.HTTPProtocolHTTP2)},
		{HTTPHeaders: headers{{Name: "x-a", Value: "1: --port=b"}, {Name: "X-A", Value: "2"}, {Name: "Host", Value: "example.com"}}},
		{HTTPHeaders: headers{{Name: "Accept"}, {Name: "User-Agent"}}},
		{HTTPHeaders: headers{{Name: "accept", Value: "text/plain"}, {Name: "User-Agent", Value: "mine"}}},
	}
	for _, action := range cases {
		port, prober, args := portOf(plain.Listener), kubelethttp.New(false).Probe, []string{"http", "--path=" + action.Path}
		if action.Scheme != "" {
			port, args = portOf(secure.Listener), append(args, "--scheme=HTTPS")
		}
		if action.Protocol != nil {
			prober, args = kubelethttp.New(false).ProbeH2C, append(args, "--protocol=HTTP2")
		}
		for _, header := range action.HTTPHeaders {
			args = append(args, "--header="+header.Name+":"+header.Value)
		}
		action.Port = intstr.FromInt(port)
		request, err := kubelethttp.NewRequestForHTTPGetAction(&action, &v1.Container{}, "127.0.0.1", "probe")
		if err != nil {
			t.Fatal(err)
		}
		result, _, _ := prober(request, 30*time.Second)
		mu.Lock()
		theirs := seen
		seen = nil
		mu.Unlock()
		err = run(t, port, args...)
		mu.Lock()
		if diff := cmp.Diff(theirs, seen); diff != "" || (err == nil) != (result != kubelet.Failure) {
			t.Errorf("%q: we say %v, and the kubelet %s; requests (-kubelet +ours):\n%s", args, err, result, diff)
		}
		seen = nil
		mu.Unlock()
		if err == nil {
			passed++
		}
	}
	if passed != len(cases)-5 {
		t.Errorf("%d of %d probes passed, want all but five", passed, len(cases))
	}
}

func TestGRPCIsTheKubelets(t *testing.T) {
	certified := httptest.NewTLSServer(nil)
	defer certified.Close()
	long := strings.Repeat("s", 300)
	for _, useTLS := range []bool{false, true} {
		var options []grpc.ServerOption
		scheme := "--scheme=HTTP"
		if useTLS {
			options, scheme = append(options, grpc.Creds(credentials.NewTLS(&tls.Config{Certificates: certified.TLS.Certificates}))), "--scheme=HTTPS"
		}
		statuses, server := health.NewServer(), grpc.NewServer(options...)
		statuses.SetServingStatus("down", healthv1.HealthCheckResponse_NOT_SERVING)
		statuses.SetServingStatus("unsure", healthv1.HealthCheckResponse_UNKNOWN)
		statuses.SetServingStatus(long, healthv1.HealthCheckResponse_SERVING)
		healthv1.RegisterHealthServer(server, statuses)
		listener := listen(t)
		go func() { _ = server.Serve(listener) }()
		for service, want := range map[string]bool{"": true, long: true, "down": false, "unsure": false, "absent": false} {
			result, _, _ := kubeletgrpc.New().Probe("127.0.0.1", service, portOf(listener), 30*time.Second, kubeletgrpc.ProbeOptions{UseTLS: useTLS})
			if err := run(t, portOf(listener), "grpc", scheme, "--service="+service); (err == nil) != want || (result == kubelet.Success) != want {
				t.Errorf("%s %.10q: we say %v, and the kubelet %s", scheme, service, err, result)
			}
		}
		server.Stop()
	}
}

func listen(t *testing.T) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func TestHungAndAbsentServers(t *testing.T) {
	hung := listen(t) // the kernel completes connections, and nothing answers them
	if err := run(t, portOf(hung), "tcp"); err != nil {
		t.Error(err)
	}
	for _, kind := range []string{"http", "grpc"} {
		if err := run(t, portOf(hung), kind, "--timeout=50ms"); !strings.Contains(fmt.Sprint(err), "deadline exceeded") {
			t.Errorf("%s: got %v, want a timeout", kind, err)
		}
	}
	_ = hung.Close()
	if err := run(t, portOf(hung), "tcp"); !strings.Contains(fmt.Sprint(err), "refused") {
		t.Errorf("got %v, want a refusal", err)
	}
}

func TestOffsetAndNumber(t *testing.T) {
	asked := make(chan struct{}, 1)
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { asked <- struct{}{} }))
	defer server.Close()
	port := portOf(server.Listener)
	for _, c := range []struct{ assigned, number, offset int }{{port - 3, 0, 3}, {1, port, 0}, {1, port - 1, 1}} {
		if err := run(t, c.assigned, "http", fmt.Sprint("--number=", c.number), fmt.Sprint("--offset=", c.offset)); err != nil || len(asked) != 1 {
			t.Fatalf("%+v: got %v, and the server had %d requests", c, err, len(asked))
		}
		<-asked
	}
}

func TestHook(t *testing.T) {
	seen := make(chan string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/slow" {
			time.Sleep(1200 * time.Millisecond) // longer than a probe waits
		}
		seen <- fmt.Sprint(r.URL.Path, " ", r.UserAgent(), " ", r.Header["Authorization"])
		w.WriteHeader(http.StatusInternalServerError)
	}))
	process := Process{LookupEnv: lookUpIn(map[string]string{"HOSTPORT_WEB": strconv.Itoa(portOf(server.Listener)), PodIPVariable: "127.0.0.1"})}
	for flags, want := range map[string]string{
		"--path=/slow --header=Authorization:a":                 "/slow kube-lifecycle/1.37 [a]",
		"--path=/drain --header=Authorization:a --scheme=HTTPS": "/drain kube-lifecycle/1.37 []",
	} {
		if err := process.Run(t.Context(), strings.Fields("hook --port=web "+flags)); err != nil {
			t.Errorf("%s: %v", flags, err)
		} else if got := <-seen; got != want {
			t.Errorf("%s: the server saw %q, want %q", flags, got, want)
		}
	}
	server.Close()
	if err := process.Run(t.Context(), []string{"hook", "--port=web"}); !strings.Contains(fmt.Sprint(err), "refused") {
		t.Errorf("got %v, want a refusal", err)
	}
}

func TestRenderFlags(t *testing.T) {
	for flags, want := range map[string]string{
		"":                           "usage",
		"--expand=a stray":           "usage",
		"--expand=../a":              "not the name of a volume",
		"--expand=absent":            "cannot render the volume absent",
		"--replace=web:80:a/f":       "write REQUEST:OLD:COUNT:VOLUME/PATH",
		"--replace=web:http:1:a/f":   "write REQUEST:OLD:COUNT:VOLUME/PATH",
		"--replace=other:80:1:a/f":   `"HOSTPORT_OTHER" is ""`,
		"--replace=web:80:2:a/f:1":   "volume a: changed 2 place(s)",
		"--expand=a --secret=a":      "volume a: no text file has a variable",
		"--replace=web:80:1:a/other": `no file "other"`,
	} {
		var log strings.Builder
		root := t.TempDir()
		if err := os.CopyFS(root, fstest.MapFS{"in/a/f:1": {Data: []byte("80 81 ${HOSTPORT_WEB}")}, "out/a": {Mode: fs.ModeDir}}); err != nil {
			t.Fatal(err)
		}
		err := Process{lookUpIn(map[string]string{"HOSTPORT_WEB": "20000"}), root, &log}.Run(t.Context(), strings.Fields("render "+flags))
		if got := fmt.Sprint(log.String(), err); !strings.Contains(got, want) {
			t.Errorf("%q: got %q, want %q", flags, got, want)
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for line, want := range map[string]string{"udp": "usage", "tcp --port=other": `"HOSTPORT_OTHER" is ""`, "http --header=x": "write NAME:VALUE", "http /path": "usage"} {
		if err := run(t, 1, strings.Fields(line)...); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", line, err, want)
		}
	}
}

// An init container runs again whenever its pod gets a new sandbox.
func TestInstallTwice(t *testing.T) {
	dir := t.TempDir()
	for range 2 {
		if err := (Process{}).Run(t.Context(), []string{"install", dir}); err != nil {
			t.Fatal(err)
		}
	}
	self, _ := os.Stat(os.Args[0])
	if copied, err := os.Stat(filepath.Join(dir, "probe")); err != nil || copied.Size() != self.Size() || copied.Mode().Perm() != 0o755 {
		t.Errorf("the copy is %+v, %v", copied, err)
	}
}
