package webhook

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/pem"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"hostports.dev/scheduler/internal/controller/loop"
)

// A certificate is replaced in three steps, so that no call fails. The webhook configuration trusts
// both authorities; then each replica switches to the new certificate; then the old authority goes.
const (
	switchAfter   = 5 * time.Second
	distrustAfter = time.Minute
	// renewBefore is a third of the year for which a certificate is valid.
	renewBefore = 122 * 24 * time.Hour
)

type configuration = admissionregistrationv1.MutatingWebhookConfiguration

// certificates runs in every replica, so the webhook does not wait for an election. The replicas share one certificate through the Secret.
// They serve it from memory: a rotator that reads it from a mounted volume would make a first install wait for the kubelet to refresh that.
type certificates struct {
	loop.Env
	// host is the name that the API server checks. url is empty if it goes through the Service.
	host, url string
	serving   atomic.Pointer[tls.Certificate]

	// trusted is the newest authority that this replica has seen in the configuration, since trustedAt.
	trusted   []byte
	trustedAt time.Time
	// leads is set once this replica is elected.
	leads atomic.Bool
}

func (c *certificates) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	if serving := c.serving.Load(); serving != nil {
		return serving, nil
	}
	return nil, errors.New("the webhook has no certificate yet")
}

func (c *certificates) addLoop() error {
	c.Metrics.Gauge("certificate_expiry_timestamp_seconds", "When the certificate that the webhook serves expires.", nil, func() int {
		if serving := c.serving.Load(); serving != nil {
			return int(serving.Leaf.NotAfter.Unix())
		}
		return 0
	})
	elected := source.TypedFunc[string](func(_ context.Context, q loop.Queue[string]) error {
		go func() {
			<-c.Manager.Elected()
			c.leads.Store(true)
			q.Add(SecretName)
		}()
		return nil
	})
	return loop.Add(c.Env, loop.Loop[string]{
		Name: "certificate", EveryReplica: true, Reconcile: c.reconcile,
		Sources: []source.TypedSource[string]{loop.Once(SecretName), elected, onAnyChange(c.Env, &v1.Secret{}), onAnyChange(c.Env, &configuration{})},
	})
}

func onAnyChange[T client.Object](env loop.Env, kind T) source.TypedSource[string] {
	return loop.Watch(env, kind, func(_ context.Context, _, _ T, q loop.Queue[string]) { q.Add(SecretName) })
}

func (c *certificates) reconcile(ctx context.Context, _ string) (reconcile.Result, error) {
	current, err := c.ensureSecret(ctx)
	if err != nil {
		return reconcile.Result{}, err
	}
	authority := pem.EncodeToMemory(&pem.Block{Type: cert.CertificateBlockType, Bytes: current.Certificate[len(current.Certificate)-1]})
	var age time.Duration
	if bytes.Equal(authority, c.trusted) {
		age = c.Clock.Since(c.trustedAt)
	}
	if err := c.ensureConfiguration(ctx, authority, age < distrustAfter); err != nil {
		return reconcile.Result{}, err
	}
	if !bytes.Equal(authority, c.trusted) {
		c.trusted, c.trustedAt = authority, c.Clock.Now()
	}
	if serving := c.serving.Load(); age >= switchAfter || serving == nil || c.Clock.Now().After(serving.Leaf.NotAfter) {
		c.serving.Store(current)
	}
	for _, step := range [...]time.Duration{switchAfter, distrustAfter} {
		if age < step {
			return reconcile.Result{RequeueAfter: step - age}, nil
		}
	}
	return reconcile.Result{RequeueAfter: time.Hour}, nil
}

// ensureSecret returns the Secret's certificate, after replacing one that is missing, damaged, for another name or near its end.
func (c *certificates) ensureSecret(ctx context.Context) (*tls.Certificate, error) {
	secret := &v1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: SecretName}, Type: v1.SecretTypeTLS}
	err := c.Client.Get(ctx, client.ObjectKeyFromObject(secret), secret)
	missing := apierrors.IsNotFound(err)
	if err != nil && !missing {
		return nil, err
	}
	pair, err := tls.X509KeyPair(secret.Data[v1.TLSCertKey], secret.Data[v1.TLSPrivateKeyKey])
	if err == nil && pair.Leaf.VerifyHostname(c.host) == nil && c.Clock.Now().Add(renewBefore).Before(pair.Leaf.NotAfter) {
		return &pair, nil
	}
	chain, key, err := cert.GenerateSelfSignedCertKey(c.host, nil, []string{ServiceName + "." + c.Namespace + ".svc"})
	if err != nil {
		return nil, err
	}
	secret.Data = map[string][]byte{v1.TLSCertKey: chain, v1.TLSPrivateKeyKey: key}
	if secret = secret.DeepCopy(); missing {
		err = c.Client.Create(ctx, secret)
	} else {
		err = c.Client.Update(ctx, secret)
	}
	if err != nil {
		return nil, err
	}
	klog.FromContext(ctx).Info("Made a new certificate for the webhook")
	pair, err = tls.X509KeyPair(chain, key)
	return &pair, err
}

// ensureConfiguration makes each webhook trust the authority, and with keepOthers those that it trusts already.
func (c *certificates) ensureConfiguration(ctx context.Context, authority []byte, keepOthers bool) error {
	var before configuration
	if err := c.Client.Get(ctx, client.ObjectKey{Name: ConfigurationName}, &before); err != nil {
		return client.IgnoreNotFound(err) // Helm creates it after the Deployment
	}
	after := before.DeepCopy()
	for i := range after.Webhooks {
		to := &after.Webhooks[i].ClientConfig
		if !keepOthers {
			to.CABundle = authority
		} else if !bytes.Contains(to.CABundle, authority) {
			to.CABundle = slices.Concat(authority, to.CABundle)
		}
		// Replicas outside a cluster each have a URL. One that has just started takes the calls, until a leader takes them back.
		if c.url != "" && (to.URL == nil || c.trusted == nil || c.leads.Load()) {
			to.URL, to.Service = &c.url, nil
		}
	}
	if equality.Semantic.DeepEqual(before.Webhooks, after.Webhooks) {
		return nil
	}
	return c.Client.Patch(ctx, after, client.StrategicMergeFrom(&before, client.MergeFromWithOptimisticLock{}))
}
