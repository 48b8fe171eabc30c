package podports_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"sort"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/ports/portset"
)

func boundPod(annotations map[string]string) *v1.Pod {
	return &v1.Pod{ObjectMeta: metav1.ObjectMeta{UID: "5f0c", Annotations: annotations}, Spec: v1.PodSpec{NodeName: "n1"}}
}

func golden(t testing.TB, name string) string {
	data, err := os.ReadFile("testdata/v1/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(string(data))
}

// Running pods carry these bytes. Every release must read them: never edit the files.
func TestGoldenRecords(t *testing.T) {
	for name, ports := range map[string][]podports.Assigned{
		"block.json": {{Name: "rtp", Pool: "media", Protocols: podports.UDP, Port: 10000, Count: 100}},
		"forwarded.json": {
			{Name: "dns", Pool: "default", Protocols: podports.AllProtocols, Port: 20000, Count: 1, ContainerPort: 53},
			{Name: "web", Pool: "default", Protocols: podports.TCP, Port: 65535, Count: 1},
		},
	} {
		want := podports.Record{Version: 1, UID: "5f0c", Node: "n1", Ports: ports}
		got, err := podports.ParseRecord(golden(t, name))
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%s: error %v, diff (-want +got):\n%s", name, err, diff)
		}
		if written, err := json.Marshal(want); err != nil || string(written) != golden(t, name) {
			t.Errorf("%s is written as %s, %v", name, written, err)
		}
	}
}

func TestBindingAnnotations(t *testing.T) {
	pod := boundPod(map[string]string{
		"request.hostports.dev/rtp": "udp,count=100,pool=media",
		"port.hostports.dev/rtp":    "1", "port.hostports.dev/old": "2", "last-port.hostports.dev/old": "3",
	})
	requests, _ := podports.Requests(pod)
	got, err := podports.BindingAnnotations(pod, "n1", podports.Addresses{Preferred: "a.example", IPv4: "192.0.2.1"}, requests, []podports.Assigned{requests[0].Assign(10000)})
	want := map[string]string{
		"hostports.dev/assigned": golden(t, "block.json"),
		"hostports.dev/address":  "a.example", "hostports.dev/address-ipv4": "192.0.2.1", "hostports.dev/address-ipv6": "",
		"port.hostports.dev/rtp": "10000", "last-port.hostports.dev/rtp": "10099",
		"port.hostports.dev/old": "", "last-port.hostports.dev/old": "",
	}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("error %v, diff (-want +got):\n%s", err, diff)
	}
}

func TestDynamic(t *testing.T) {
	good := golden(t, "block.json")
	visible := map[string]string{"request.hostports.dev/rtp": "udp,count=100", "port.hostports.dev/rtp": "10000"}
	for name, c := range map[string]struct {
		record string
		others map[string]string
		want   string
	}{
		"valid":              {good, nil, "10000-10099/UDP"},
		"unknown fields":     {strings.Replace(good, `"port"`, `"ttl":{},"port"`, 1), nil, "10000-10099/UDP"},
		"no count":           {strings.Replace(good, `,"count":100`, "", 1), nil, "10000/UDP"},
		"another pod's":      {strings.Replace(good, "5f0c", "beef", 1), visible, ""},
		"truncated":          {good[:40], visible, "10000-10099/UDP"},
		"emptied":            {"{}", visible, "10000-10099/UDP"},
		"too long":           {good + strings.Repeat(" ", podports.MaxRecordLen), visible, "10000-10099/UDP"},
		"removed":            {"", visible, "10000-10099/UDP"},
		"newer, other shape": {`{"version":2,"ports":{}}`, visible, "10000-10099/UDP"},
		"newer, same shape":  {strings.Replace(good, `"version":1`, `"version":2`, 1), nil, "10000-10099/UDP"},
		"newer protocol":     {strings.Replace(good, "UDP", "DCCP", 1), visible, "10000-10099/UDP"},
		"past the last port": {strings.Replace(good, "10000", "65500", 1), nil, "65500-65535/UDP"},
		"request unreadable": {"x", map[string]string{"request.hostports.dev/a": "udp,new=1", "port.hostports.dev/a": "70", "last-port.hostports.dev/a": "72"}, "70-72/TCP+UDP+SCTP"},
		"nothing to go by":   {"x", map[string]string{"request.hostports.dev/a": "udp"}, ""},
	} {
		annotations := map[string]string{}
		if maps.Copy(annotations, c.others); c.record != "" {
			annotations[podports.RecordKey] = c.record
		}
		pod := boundPod(annotations)
		held, err := podports.Holdings(pod)
		if _, want := podports.RecordOf(pod); fmt.Sprint(held) != "["+c.want+"]" || fmt.Sprint(err) != fmt.Sprint(want) {
			t.Errorf("%s: holds %s with the error %v, want [%s] and %v", name, held, err, c.want, want)
		}

		pod.Spec.NodeName = ""
		if held, _ := podports.Holdings(pod); !slices.Equal(held, podports.Static(pod)) {
			t.Errorf("%s: has %v before it is bound", name, held)
		}
	}
}

func FuzzParseRecord(f *testing.F) {
	f.Add(golden(f, "block.json"))
	f.Add(golden(f, "forwarded.json"))
	f.Add(`{"version":2,"ports":[{"port":-1,"count":9223372036854775807}]}`)
	f.Fuzz(func(t *testing.T, value string) {
		held, _ := podports.Holdings(boundPod(map[string]string{podports.RecordKey: value, "port.hostports.dev/a": "7000"}))
		for _, h := range held {
			if h.Protocols == 0 || h.Ports.First == 0 || h.Ports.Last < h.Ports.First {
				t.Fatalf("%q holds %s", value, h)
			}
		}
		record, err := podports.ParseRecord(value)
		if err != nil {
			if !slices.Contains(held, podports.Holding{Ports: portset.Span(7000, 1), Protocols: podports.AllProtocols}) {
				t.Fatalf("the unreadable %q frees the pod's port", value)
			}
			return
		}
		written, _ := json.Marshal(record)
		if again, err := podports.ParseRecord(string(written)); len(written) <= podports.MaxRecordLen && (err != nil || !cmp.Equal(record, again)) {
			t.Fatalf("%q reads back as %+v, %v", value, again, err)
		}
	})
}

// The longest names and addresses that a Binding can carry fit in the room that HasRoom asks for.
func TestHasRoomLeavesEnough(t *testing.T) {
	for _, count := range []int{1, podports.MaxRequests} {
		pod := boundPod(map[string]string{})
		pod.UID = types.UID(strings.Repeat("u", 36))
		for i := range count {
			pod.Annotations[fmt.Sprintf("%s%063d", podports.RequestPrefix, i)] = "10000/tcp+udp+sctp,count=10000,pool=" + strings.Repeat("p", 63)
		}
		padding := strings.Repeat("x", validation.TotalAnnotationSizeLimitB)
		tooLong := sort.Search(len(padding), func(n int) bool {
			pod.Annotations["padding"] = padding[:n]
			return !podports.HasRoom(pod)
		})
		pod.Annotations["padding"] = padding[:tooLong-1]
		requests, err := podports.Requests(pod)
		if err != nil {
			t.Fatal(err)
		}
		var ports []podports.Assigned
		for _, request := range requests {
			ports = append(ports, request.Assign(10000))
		}
		name := strings.Repeat("n", 253)
		added, _ := podports.BindingAnnotations(pod, name, podports.Addresses{Preferred: name, IPv4: name[:15], IPv6: name[:39]}, requests, ports)
		maps.Copy(pod.Annotations, added)
		if err := validation.ValidateAnnotationsSize(pod.Annotations); err != nil {
			t.Errorf("%d requests: %v", count, err)
		}
	}
}
