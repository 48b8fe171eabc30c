// Package webhook serves the rules of internal/admission to the API server, and keeps the certificate by which that trusts it.
package webhook

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"hostports.dev/scheduler/internal/admission"
	"hostports.dev/scheduler/internal/controller/loop"
)

// The names of the objects that belong to the webhook.
const (
	ServiceName = "hostport-controller"
	SecretName  = "hostport-controller-tls"
	// ConfigurationName sorts last, because the API server calls webhooks in the order of
	// these names, and does not go back to one that did not match the pod in its turn.
	ConfigurationName = "zz-hostport-controller"
)

// Options are the webhook's settings. With neither Address nor URL, nothing is served.
type Options struct {
	admission.Settings
	Address, URL   string
	SchedulerLease string
	ShutdownDelay  time.Duration
}

// Server is one replica's webhook.
type Server struct {
	certificates *certificates
	clock        clock.Clock
	delay        time.Duration
	leaving      atomic.Bool
}

// Add makes the manager serve the webhook.
func Add(env loop.Env, o Options) (*Server, error) {
	s, host := &Server{clock: env.Clock}, ServiceName+"."+env.Namespace+".svc"
	switch parsed, err := url.Parse(o.URL); {
	case o.URL == "" && o.Address == "":
		return s, nil
	case o.URL == "":
		s.delay = o.ShutdownDelay
	case err != nil || parsed.Scheme != "https" || parsed.Port() == "":
		return nil, fmt.Errorf("--webhook-url is %q: write https://HOST:PORT", o.URL)
	default:
		o.Address, host = parsed.Host, parsed.Hostname()
	}
	s.certificates = &certificates{Env: env, host: host, url: o.URL}
	listener, err := tls.Listen("tcp", o.Address, &tls.Config{GetCertificate: s.certificates.get, MinVersion: tls.VersionTLS13})
	if err != nil {
		return nil, fmt.Errorf("serving the webhook: %w", err)
	}
	// The manager fills the caches that exist when it starts, before this replica can become ready.
	for _, kind := range []client.Object{&v1.Namespace{}, &v1.Node{}} {
		if _, err := env.Manager.GetCache().GetInformer(context.Background(), kind); err != nil {
			return nil, err
		}
	}
	return s, errors.Join(s.certificates.addLoop(), s.serve(env.Manager, listener, newHandler(env, o)))
}

func (s *Server) serve(mgr manager.Manager, listener net.Listener, h http.Handler) error {
	return mgr.Add(&manager.Server{Name: "webhook", Listener: listener, Server: &http.Server{
		ReadHeaderTimeout: 10 * time.Second,
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			// The API server would otherwise keep this connection, and lose a request when it breaks.
			if s.leaving.Load() {
				w.Header().Set("Connection", "close")
			}
			h.ServeHTTP(w, r)
		}),
	}})
}

// Ready returns why the API server should not call this replica, or nil.
func (s *Server) Ready() error {
	if s.leaving.Load() {
		return errors.New("shutting down")
	}
	if s.certificates == nil {
		return nil
	}
	_, err := s.certificates.get(nil)
	return err
}

// Outlast returns a context that ends some time after ctx. The Service still sends requests to a replica for a moment after it is told to stop.
func (s *Server) Outlast(ctx context.Context) context.Context {
	later, cancel := context.WithCancel(context.WithoutCancel(ctx))
	context.AfterFunc(ctx, func() {
		s.leaving.Store(true)
		<-s.clock.After(s.delay)
		cancel()
	})
	return later
}
