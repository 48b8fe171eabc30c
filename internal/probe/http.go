package probe

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
)

const (
	// The kubelet reads this much of a reply, and follows this many redirects.
	maxBody      = 10 << 10
	maxRedirects = 10
)

// These are the user agents of the kubelet whose behaviour this follows. Servers tell probes from other requests by them.
const (
	userAgent     = "kube-probe/1.37"
	hookUserAgent = "kube-lifecycle/1.37"
)

// transport uses no proxy and checks no certificate, like the kubelet's.
func transport(onlyHTTP2 bool) *http.Transport {
	t := &http.Transport{
		DialContext: dial, TLSClientConfig: &tls.Config{InsecureSkipVerify: true},
		DisableKeepAlives: true, DisableCompression: true, Protocols: new(http.Protocols),
	}
	t.Protocols.SetHTTP1(!onlyHTTP2)
	t.Protocols.SetHTTP2(true)
	t.Protocols.SetUnencryptedHTTP2(onlyHTTP2)
	return t
}

func (c *check) http(ctx context.Context) error {
	status, err := c.get(ctx, userAgent)
	if err == nil && (status < http.StatusOK || status >= http.StatusBadRequest) {
		return fmt.Errorf("HTTP probe failed with statuscode: %d", status)
	}
	return err
}

// hook passes on any answer. Like the kubelet, it asks again in plain text, without credentials, if the server does not speak TLS.
func (c *check) hook(ctx context.Context) error {
	status, err := c.get(ctx, hookUserAgent)
	if errors.Is(err, http.ErrSchemeMismatch) {
		c.scheme = "http"
		c.header.Del("Authorization")
		status, err = c.get(ctx, hookUserAgent)
	}
	if status != 0 {
		return nil
	}
	return err
}

// get returns the status of the answer, also if its body then breaks off, or 0.
func (c *check) get(ctx context.Context, agent string) (status int, err error) {
	target, err := url.Parse(c.path)
	if err != nil {
		target = &url.URL{Path: c.path}
	}
	target.Scheme, target.Host = c.scheme, c.address
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return 0, err
	}
	request.Header, request.Host = c.header.Clone(), c.header.Get("Host")
	for name, value := range map[string]string{"User-Agent": agent, "Accept": "*/*"} {
		if _, given := c.header[name]; !given {
			request.Header.Set(name, value)
		}
	}
	if request.Header.Get("Accept") == "" {
		request.Header.Del("Accept")
	}
	client := http.Client{Transport: transport(strings.EqualFold(c.protocol, "HTTP2")), CheckRedirect: stayOnHost}
	response, err := client.Do(request)
	if err != nil {
		return 0, err
	}
	_, err = io.Copy(io.Discard, io.LimitReader(response.Body, maxBody))
	return response.StatusCode, errors.Join(err, response.Body.Close())
}

// stayOnHost ends at a redirect to another host, which then counts as a success.
func stayOnHost(next *http.Request, earlier []*http.Request) error {
	switch {
	case next.URL.Hostname() != earlier[0].URL.Hostname():
		return http.ErrUseLastResponse
	case len(earlier) >= maxRedirects:
		return fmt.Errorf("stopped after %d redirects", maxRedirects)
	}
	return nil
}
