package webhook

import (
	"crypto/tls"
	"crypto/x509"
	"testing"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"

	"hostports.dev/scheduler/internal/controller/looptest"
)

const host = "hostport-controller.kube-system.svc"

type certificateRig struct {
	*looptest.Rig
	webhooks *configuration
}

func newCertificateRig(t *testing.T) certificateRig {
	webhooks := &configuration{ObjectMeta: metav1.ObjectMeta{Name: ConfigurationName}, Webhooks: []admissionregistrationv1.MutatingWebhook{{Name: "a"}}}
	r := certificateRig{looptest.New(t, webhooks), webhooks}
	r.Clock.SetTime(time.Now()) // the library dates certificates by the wall clock
	return r
}

// step reconciles after some time. It returns the certificate that is served, which the configuration must trust, and how many it trusts.
func (r certificateRig) step(c *certificates, after time.Duration) (served *tls.Certificate, authorities int) {
	r.Helper()
	r.Clock.Step(after)
	_, err := c.reconcile(r.Context(), "")
	r.Must(err)
	r.Read(r.webhooks)
	bundle := r.webhooks.Webhooks[0].ClientConfig.CABundle
	served = must(c.get(nil))
	_, err = served.Leaf.Verify(x509.VerifyOptions{DNSName: c.host, Roots: must(cert.NewPoolFromBytes(bundle))})
	r.Must(err)
	return served, len(must(cert.ParseCertsPEM(bundle)))
}

func TestCertificateIsReplacedInThreeSteps(t *testing.T) {
	for name, spoil := range map[string]func(certificateRig, *v1.Secret){
		"deleted": func(r certificateRig, secret *v1.Secret) { r.Must(r.Client.Delete(r.Context(), secret)) },
		"damaged": func(r certificateRig, secret *v1.Secret) {
			secret.Data[v1.TLSPrivateKeyKey] = nil
			r.Must(r.Client.Update(r.Context(), secret))
		},
		"near its end": func(r certificateRig, secret *v1.Secret) {
			chain, key, err := cert.GenerateSelfSignedCertKeyWithOptions(cert.SelfSignedCertKeyOptions{Host: host, MaxAge: renewBefore})
			r.Must(err)
			secret.Data = map[string][]byte{v1.TLSCertKey: chain, v1.TLSPrivateKeyKey: key}
			r.Must(r.Client.Update(r.Context(), secret))
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newCertificateRig(t)
			c := &certificates{Env: r.Env, host: host}
			first, _ := r.step(c, 0)
			r.Writes = 0
			if shared, _ := r.step(&certificates{Env: r.Env, host: host}, time.Hour); !shared.Leaf.Equal(first.Leaf) || r.Writes > 0 {
				t.Fatalf("a second replica made %d writes, or has another certificate", r.Writes)
			}
			secret := &v1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: r.Env.Namespace, Name: SecretName}}
			r.Read(secret)
			spoil(r, secret)
			for i, want := range []struct {
				after       time.Duration
				servesFirst bool
				authorities int
			}{{0, true, 2}, {switchAfter - 1, true, 2}, {1, false, 2}, {distrustAfter, false, 1}} {
				if served, authorities := r.step(c, want.after); served.Leaf.Equal(first.Leaf) != want.servesFirst || authorities != want.authorities {
					t.Errorf("step %d: serves the first: %t, with %d authorities; want %+v", i, served.Leaf.Equal(first.Leaf), authorities, want)
				}
			}
		})
	}
}

func TestNewestReplicaHasTheURLUntilALeaderTakesIt(t *testing.T) {
	r := newCertificateRig(t)
	a, b := &certificates{Env: r.Env, host: "127.0.0.1", url: "https://127.0.0.1:1"}, &certificates{Env: r.Env, host: "127.0.0.1", url: "https://127.0.0.1:2"}
	expect := func(reconciling, want *certificates) {
		t.Helper()
		if r.step(reconciling, 0); *r.webhooks.Webhooks[0].ClientConfig.URL != want.url {
			t.Errorf("the URL is not %s", want.url)
		}
	}
	expect(a, a)
	expect(b, b)
	expect(a, b)
	a.leads.Store(true)
	expect(a, a)
	expect(b, a)
}
