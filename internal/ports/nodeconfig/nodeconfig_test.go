package nodeconfig_test

import (
	"fmt"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hostports.dev/scheduler/internal/ports/nodeconfig"
)

func node(annotations map[string]string) *v1.Node {
	return &v1.Node{ObjectMeta: metav1.ObjectMeta{Annotations: annotations}, Status: v1.NodeStatus{Addresses: []v1.NodeAddress{
		{Type: v1.NodeInternalIP, Address: "10.0.0.1"},
		{Type: v1.NodeInternalIP, Address: "FD00::0:1"},
		{Type: v1.NodeExternalIP, Address: "203.0.113.1"},
		{Type: v1.NodeHostName, Address: "n1"},
	}}}
}

func ExampleNew() {
	config := nodeconfig.New(node(map[string]string{"hostports.dev/reserved": "22, 10250", "Pool.HostPorts.dev/Game": "7000-7009"}))
	fmt.Println(config.Reserved.Set, config.Excluded["game"].Set)
	// Output: 22,10250 1-6999,7010-65535
}

func TestAddresses(t *testing.T) {
	type preference = []v1.NodeAddressType
	for _, c := range []struct {
		override   string
		preference preference
		want       string
	}{
		{"", preference{v1.NodeExternalIP, v1.NodeInternalIP}, "{203.0.113.1 203.0.113.1 fd00::1}"},
		{"", preference{v1.NodeHostName, v1.NodeInternalIP}, "{n1 10.0.0.1 fd00::1}"},
		{"", preference{v1.NodeExternalIP}, "{203.0.113.1 203.0.113.1 }"},
		{"", preference{v1.NodeExternalDNS}, "{  }"},
		{" 2001:DB8::1 , 198.51.100.1,\r\n", preference{v1.NodeExternalDNS}, "{2001:db8::1 198.51.100.1 2001:db8::1}"},
		{"Games.Example.com", preference{v1.NodeExternalIP}, "{games.example.com  }"},
	} {
		config := nodeconfig.New(node(map[string]string{nodeconfig.AddressKey: c.override}))
		got := config.Addresses(c.preference)
		if fmt.Sprint(got) != c.want || config.AddressErr != nil || config.HasAddress(c.preference) != (got.Preferred != "") {
			t.Errorf("%q, %v: got %v, %v; want %s", c.override, c.preference, got, config.AddressErr, c.want)
		}
	}
	for override, want := range map[string]string{
		"198.51.100.1,198.51.100.2": "one family",
		"198.51.100.256":            "neither",
		"198.51.100.1:80":           "neither",
		"$(reboot)":                 "neither",
	} {
		if err := nodeconfig.New(node(map[string]string{nodeconfig.AddressKey: override})).AddressErr; !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q fails with %v, want %q", override, err, want)
		}
	}
}

func TestWellKnownListenersCountOnEveryNode(t *testing.T) {
	for listening, want := range map[string]string{"": "20256-20257", "22, 20258": "22,20256-20258"} {
		if got := nodeconfig.New(node(map[string]string{nodeconfig.ListeningKey: listening})).Listening; got.Set.String() != want || got.Err != nil {
			t.Errorf("%q gives %v, want %s", listening, got, want)
		}
	}
}

func TestSameAnnotations(t *testing.T) {
	plain := node(map[string]string{"example.com/beat": "1", "hostports.dev/agent": "running"})
	if !nodeconfig.SameAnnotations(plain, node(nil)) {
		t.Error("an annotation that scheduling ignores counts as a change")
	}
	if narrowed := node(map[string]string{"pool.hostports.dev/game": ""}); nodeconfig.SameAnnotations(plain, narrowed) || nodeconfig.SameAnnotations(narrowed, plain) {
		t.Error("adding or removing an empty annotation goes unnoticed")
	}
}

// An annotation is refused, or gives addresses that read the same when they are written back.
func FuzzAddress(f *testing.F) {
	for _, seed := range []string{"203.0.113.1, 2001:DB8::0:1,Node.Example.com,", "::ffff:10.0.0.1", "10.0.0", "fe80::1%eth0"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		config := nodeconfig.New(node(map[string]string{nodeconfig.AddressKey: value}))
		got := config.Addresses(nil)
		if config.AddressErr != nil || strings.TrimSpace(value) == "" {
			return
		}
		again := nodeconfig.New(node(map[string]string{nodeconfig.AddressKey: got.Preferred}))
		if got.Preferred == "" || again.Addresses(nil).Preferred != got.Preferred || len(config.Gone(got)) > 0 {
			t.Errorf("%q gives %+v, and that gives %+v, %v", value, got, again.Addresses(nil), again.AddressErr)
		}
	})
}
