package podports

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/types"

	"hostports.dev/scheduler/internal/ports/portset"
)

const (
	// RecordVersion is the format that this release writes.
	RecordVersion = 1
	// MaxRecordLen is the longest record that is read, in bytes: more than
	// what MaxRequests ports with the longest names need.
	MaxRecordLen = 32 << 10
)

// ErrNoRecord says that the scheduler has assigned nothing to a pod: it is not
// bound, it has no record, or its record was copied from another pod.
var ErrNoRecord = errors.New("no ports are assigned to the pod")

// Record says which ports a pod was given. It is written with the bind, and is
// the only proof of who holds a port. Readers ignore unknown fields.
type Record struct {
	Version int        `json:"version"`
	UID     types.UID  `json:"uid"`
	Node    string     `json:"node"`
	Ports   []Assigned `json:"ports"`
}

// Assigned is the answer to one Request.
type Assigned struct {
	Name      string    `json:"name"`
	Pool      string    `json:"pool"`
	Protocols Protocols `json:"protocols"`
	// Port is the first of Count consecutive ports.
	Port  int `json:"port"`
	Count int `json:"count"`
	// ContainerPort is where Port is forwarded to; 0 means the same number.
	ContainerPort int `json:"containerPort,omitempty"`
	// Symmetric and Keep are the request's options of those names.
	Symmetric bool `json:"symmetric,omitempty"`
	Keep      bool `json:"keep,omitempty"`
	// Group names the pods, in this pod's namespace, that share the number. Told says that this pod does not hold it.
	Group string `json:"group,omitempty"`
	Told  bool   `json:"told,omitempty"`
}

// Held returns the ports that the pod holds, which are all but those that it is only told.
func (r Record) Held() []Assigned {
	if !slices.ContainsFunc(r.Ports, isTold) {
		return r.Ports
	}
	return slices.DeleteFunc(slices.Clone(r.Ports), isTold)
}

func isTold(a Assigned) bool { return a.Told }

// Addresses are the addresses at which clients reach a node.
type Addresses struct {
	Preferred, IPv4, IPv6 string
}

// Assign answers r with the ports that start at first.
func (r Request) Assign(first int) Assigned {
	return Assigned{
		Name: r.Name, Pool: r.Pool, Protocols: r.Protocols, Port: first, Count: r.Count, ContainerPort: r.ContainerPort,
		Symmetric: r.Symmetric, Keep: r.Keep, Group: r.Group, Told: r.Told,
	}
}

// Range returns the assigned host ports.
func (a Assigned) Range() portset.Range { return portset.Span(a.Port, a.Count) }

// String returns a form such as "rtp=10000-10099/UDP".
func (a Assigned) String() string { return fmt.Sprintf("%s=%s/%s", a.Name, a.Range(), a.Protocols) }

// ParseRecord reads and validates the value of the RecordKey annotation.
func ParseRecord(value string) (Record, error) {
	record, err := decodeRecord(value)
	switch {
	case record.Version > RecordVersion:
		return Record{}, fmt.Errorf("the record has format version %d, and this release reads up to %d", record.Version, RecordVersion)
	case err != nil:
		return Record{}, err
	case record.Version != RecordVersion || record.UID == "" || record.Node == "":
		return Record{}, errors.New("the record lacks a version, uid or node")
	case len(record.Ports) == 0 || len(record.Ports) > MaxRequests:
		return Record{}, fmt.Errorf("the record lists %d ports, not 1 to %d", len(record.Ports), MaxRequests)
	}
	for i, a := range record.Ports {
		if a.Name == "" || a.Protocols == 0 || !isSpan(a.Port, a.Count) || a.ContainerPort != 0 && !isSpan(a.ContainerPort, a.Count) {
			return Record{}, fmt.Errorf("entry %d of the record lacks a name or a protocol, or is out of range", i)
		}
	}
	return record, nil
}

// decodeRecord returns as much as it could read, even with an error.
func decodeRecord(value string) (Record, error) {
	if len(value) > MaxRecordLen {
		return Record{}, fmt.Errorf("the record has %d bytes and the limit is %d", len(value), MaxRecordLen)
	}
	var record Record
	err := json.Unmarshal([]byte(value), &record)
	for i := range record.Ports {
		if record.Ports[i].Count == 0 {
			record.Ports[i].Count = 1
		}
	}
	if err != nil {
		return record, fmt.Errorf("the record is damaged: %w", err)
	}
	return record, nil
}

func isSpan(first, count int) bool {
	return first >= 1 && first <= portset.MaxPort && count >= 1 && count <= portset.MaxPort-first+1
}

// RecordOf returns the record of a bound pod. The error is ErrNoRecord, or says
// why the record cannot be read; Salvage then tells the pod's ports.
func RecordOf(pod *v1.Pod) (Record, error) {
	value := pod.Annotations[RecordKey]
	if value == "" || pod.Spec.NodeName == "" {
		return Record{}, ErrNoRecord
	}
	record, err := parseRecent(value)
	if err == nil && record.UID != pod.UID {
		return Record{}, ErrNoRecord
	}
	return record, err
}

// AddressesOf returns the addresses that were written on a pod with its record.
func AddressesOf(pod *v1.Pod) Addresses {
	return Addresses{Preferred: pod.Annotations[AddressKey], IPv4: pod.Annotations[AddressIPv4Key], IPv6: pod.Annotations[AddressIPv6Key]}
}

// HasRoom reports whether the pod's annotations stay within Kubernetes' size limit
// once a Binding has added the ports. The API server accepts a Binding that passes
// the limit, and then refuses every update of the pod.
func HasRoom(pod *v1.Pod) bool {
	const perPod, perRequest = 1024, 640
	size := perPod
	for key, value := range pod.Annotations {
		if size += len(key) + len(value); IsRequestKey(key) {
			size += perRequest
		}
	}
	return size <= validation.TotalAnnotationSizeLimitB
}

// BindingAnnotations returns what a Binding carries to give the pod its ports:
// ports[i] answers requests[i]. A pod that was copied from a bound one still has
// that pod's ports in its annotations. A Binding cannot delete a key, so it blanks them.
func BindingAnnotations(pod *v1.Pod, node string, addresses Addresses, requests []Request, ports []Assigned) (map[string]string, error) {
	annotations := map[string]string{}
	for key := range pod.Annotations {
		if key == RecordKey || RequestAnswered(key) != "" {
			annotations[key] = ""
		}
	}
	if len(ports) == 0 {
		return annotations, nil
	}
	record, err := json.Marshal(Record{Version: RecordVersion, UID: pod.UID, Node: node, Ports: ports})
	if err != nil {
		return nil, err
	}
	annotations[RecordKey] = string(record)
	annotations[AddressKey], annotations[AddressIPv4Key], annotations[AddressIPv6Key] = addresses.Preferred, addresses.IPv4, addresses.IPv6
	for i, a := range ports {
		annotations[PortPrefix+a.Name] = strconv.Itoa(a.Port)
		if requests[i].CountGiven {
			annotations[LastPortPrefix+a.Name] = strconv.Itoa(a.Port + a.Count - 1)
		}
	}
	if r, offset := Scraped(pod, requests); r != nil {
		first := ports[slices.IndexFunc(ports, func(a Assigned) bool { return a.Name == r.Name })].Port
		annotations[ScrapePortKey] = strconv.Itoa(first + offset)
	}
	return annotations, nil
}

// Scraped returns the request that the pod's ScrapePortKey annotation has to follow, and the offset in its block.
func Scraped(pod *v1.Pod, requests []Request) (*Request, int) {
	number, ok := portset.ParsePort(pod.Annotations[ScrapePortKey])
	if !ok {
		return nil, 0
	}
	if r, offset := Replacing(requests, int32(number), TCP); r != nil && r.Moves() {
		return r, offset
	}
	// A copy of a bound pod has the number that the original was given.
	for i, r := range requests {
		if first, ok := portset.ParsePort(pod.Annotations[PortPrefix+r.Name]); ok && r.Moves() && first <= number && int(number-first) < r.Count {
			return &requests[i], int(number - first)
		}
	}
	return nil, 0
}
