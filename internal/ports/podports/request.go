package podports

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"hostports.dev/scheduler/internal/ports/portset"
	"hostports.dev/scheduler/internal/text"
)

// Limits on what one pod may ask for.
const (
	MaxRequests = 64
	MaxValueLen = 256
	MaxCount    = 16384
)

// Request is one named port, or block of consecutive ports, that a pod asks for.
type Request struct {
	Name      string
	Pool      string
	Protocols Protocols
	// ContainerPort is where the first port is forwarded to; 0 means the assigned number.
	ContainerPort int
	// Count is the number of ports, at least 1.
	Count int
	// CountGiven says that the user wrote count, and so is told the last port.
	CountGiven bool
	// Align is a number of which the first port must be a multiple. It is at least 1.
	Align int
	// Port is the exact first port; 0 leaves the choice to the scheduler.
	Port   int
	Sticky bool
	// ContainerPortName is set if the user gave the container port by its name. Requests then fills in ContainerPort.
	ContainerPortName string
	// Replaces is the name or number of the declared container port whose place this
	// request takes. On the pod network, Requests fills in ContainerPort from it.
	Replaces string
	// Env is one more variable that delivers the port.
	Env string
	// Symmetric makes the UDP that the pod sends from this port leave from the assigned number.
	Symmetric bool
	// Keep holds the node and the numbers for the pod's name while the pod is away.
	Keep bool
}

// HasRequests reports whether the pod has any request annotation, valid or not.
func HasRequests(pod *v1.Pod) bool {
	for key := range pod.Annotations {
		if isRequestKey(key) {
			return true
		}
	}
	return false
}

// RequestAnnotations returns the pod's request annotations as they were written.
func RequestAnnotations(pod *v1.Pod) map[string]string {
	var found map[string]string
	for key, value := range pod.Annotations {
		if isRequestKey(key) {
			if found == nil {
				found = map[string]string{}
			}
			found[key] = value
		}
	}
	return found
}

// SameRequests reports whether two pods have the same request annotations.
func SameRequests(a, b *v1.Pod) bool {
	return maps.Equal(RequestAnnotations(a), RequestAnnotations(b))
}

// Requests returns the pod's requests, sorted by name. It gives the same answer before
// and after admission. An error names the annotation, the cause and the fix.
func Requests(pod *v1.Pod) ([]Request, error) {
	annotations := RequestAnnotations(pod)
	if len(annotations) > MaxRequests {
		return nil, fmt.Errorf("the pod has %d %s annotations and the limit is %d: ask for consecutive ports with count=N", len(annotations), RequestPrefix, MaxRequests)
	}
	if len(annotations) > 0 && pod.Spec.NodeName == "" && !HasRoom(pod) {
		return nil, errors.New("the pod's annotations are too close to Kubernetes' limit of 256 KiB to take the assigned ports: shorten some")
	}
	var requests []Request
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		request, err := podRequest(pod, key)
		if err == nil {
			err = request.checkAgainst(requests, pod)
		}
		if err != nil {
			return nil, fmt.Errorf("annotation %s: %w", text.Quote(key), err)
		}
		requests = append(requests, request)
	}
	return requests, nil
}

func podRequest(pod *v1.Pod, key string) (Request, error) {
	name, ok := strings.CutPrefix(key, RequestPrefix)
	if !ok {
		return Request{}, fmt.Errorf("the key has capitals: write %s in lower case", RequestPrefix)
	}
	request, err := ParseRequest(name, pod.Annotations[key])
	if err != nil {
		return Request{}, err
	}
	err = request.resolve(pod)
	return request, err
}

// checkAgainst refuses a request that wants a variable or a container port which one of the others has.
func (r *Request) checkAgainst(others []Request, pod *v1.Pod) error {
	for _, o := range others {
		switch {
		case r.Env != "" && r.Env == o.Env:
			return fmt.Errorf("the request %s also has env=%s: give each request a variable of its own", o.Name, r.Env)
		case r.Replaces != "" && o.Replaces != "" && slices.ContainsFunc(r.Replaced(pod), func(port v1.ContainerPort) bool { return slices.Contains(o.Replaced(pod), port) }):
			return fmt.Errorf("the request %s replaces the same port: keep replaces on one of them", o.Name)
		case r.Symmetric && o.Symmetric && r.ContainerPort != 0 && o.ContainerPort != 0 && portset.Span(r.ContainerPort, r.Count).Overlaps(portset.Span(o.ContainerPort, o.Count)):
			return fmt.Errorf("the request %s is symmetric for the same container port, which can leave from only one number: keep symmetric on one of them", o.Name)
		}
	}
	return nil
}

// ParseRequest reads one request, of the form [CONTAINER_PORT/]PROTOCOLS[,OPTION...].
// It does not look up the names of container ports, which Requests does.
func ParseRequest(name, value string) (Request, error) {
	switch {
	case !isLabel(name):
		return Request{}, errors.New("the name is not a DNS label: use up to 63 lower-case letters, digits and inner hyphens")
	case strings.HasPrefix(name, "address"), strings.HasPrefix(name, "last-"):
		return Request{}, errors.New(`a name that starts with "address" or "last-" would collide with another HOSTPORT_ variable: choose another`)
	case len(value) > MaxValueLen:
		return Request{}, fmt.Errorf("the value has %d bytes and the limit is %d: shorten it", len(value), MaxValueLen)
	}
	r := Request{Name: name, Pool: DefaultPool, Protocols: TCP, Count: 1, Align: 1}
	value = strings.TrimSuffix(strings.TrimSpace(value), ",")
	if strings.TrimSpace(value) == "" {
		return r, nil
	}
	parts := strings.Split(value, ",")
	if err := r.parseHead(parts[0]); err != nil {
		return Request{}, err
	}
	var seen []string
	for _, option := range parts[1:] {
		key, arg, hasArg := strings.Cut(option, "=")
		key = fold(key)
		if slices.Contains(seen, key) {
			return Request{}, fmt.Errorf("the option %s is repeated: keep one", key)
		}
		seen = append(seen, key)
		if err := r.parseOption(key, strings.TrimSpace(arg), hasArg); err != nil {
			return Request{}, err
		}
	}
	if err := r.validate(); err != nil {
		return Request{}, err
	}
	return r, nil
}

// parseHead reads "udp", "8080", "8080/tcp+udp" or "http/tcp".
func (r *Request) parseHead(head string) (err error) {
	number, protocols, both := strings.Cut(head, "/")
	if !both {
		if digits := strings.TrimSpace(head); isDigits(digits) {
			r.ContainerPort, err = parseNumber("the container port", digits, portset.MaxPort)
			return err
		}
		protocols = head
	} else if name := fold(number); isPortName(name) {
		if r.ContainerPortName = name; isDigits(strings.TrimSpace(protocols)) {
			return fmt.Errorf("the container port is %q and the protocol a number: write %s/%[1]s", name, strings.TrimSpace(protocols))
		}
	} else if r.ContainerPort, err = parseNumber("the container port", strings.TrimSpace(number), portset.MaxPort); err != nil {
		return fmt.Errorf("%w, or the name of a declared port", err)
	}

	r.Protocols = 0
	for name := range strings.SplitSeq(protocols, "+") {
		one, known := protocolsByWord[fold(name)]
		switch {
		case !known:
			return fmt.Errorf(`%s is not a protocol: start with tcp, udp or sctp, joined by "+", as in "tcp+udp,count=2"`, text.Quote(strings.TrimSpace(name)))
		case r.Protocols&one != 0:
			return fmt.Errorf("the protocol %s is repeated: keep one", one)
		}
		r.Protocols |= one
	}
	return nil
}

var protocolsByWord = map[string]Protocols{"tcp": TCP, "udp": UDP, "sctp": SCTP}

func (r *Request) parseOption(key, arg string, hasArg bool) (err error) {
	switch key {
	case "count":
		r.Count, err = parseNumber(key, arg, MaxCount)
		r.CountGiven = true
	case "align":
		r.Align, err = parseNumber(key, arg, portset.MaxPort)
	case "port":
		r.Port, err = parseNumber(key, arg, portset.MaxPort)
	case "pool":
		if r.Pool = arg; !isLabel(arg) {
			err = fmt.Errorf("the pool name %s is not a DNS label: use lower-case letters, digits and inner hyphens", text.Quote(arg))
		}
	case "replaces":
		if r.Replaces = fold(arg); !isPortName(r.Replaces) {
			if _, err = parseNumber(key, arg, portset.MaxPort); err != nil {
				err = fmt.Errorf("%w, or the name of a declared port", err)
			}
		}
	case "env":
		r.Env, err = arg, checkVariable(arg)
	case "sticky":
		r.Sticky, err = true, noValue(key, hasArg)
	case "keep":
		r.Keep, err = true, noValue(key, hasArg)
	case "symmetric":
		r.Symmetric, err = true, noValue(key, hasArg)
	default:
		err = fmt.Errorf(`%s is not an option: use count=N, align=N, pool=NAME, port=N, replaces=PORT, env=VAR, sticky, keep or symmetric, and join protocols with "+"`, text.Quote(key))
	}
	return err
}

func noValue(option string, hasArg bool) error {
	if hasArg {
		return fmt.Errorf("%s takes no value: write %[1]q alone", option)
	}
	return nil
}

var variableName = regexp.MustCompile(`^[A-Za-z_][-._A-Za-z0-9]*$`)

func checkVariable(name string) error {
	switch {
	case !variableName.MatchString(name):
		return fmt.Errorf(`env is %s: write a variable's name, of letters, digits, "_", "-" and ".", as in env=RTP_PORT`, text.Quote(name))
	case strings.HasPrefix(name, "HOSTPORT_"), strings.HasPrefix(name, "HOSTPORTS_"):
		return errors.New("variables that start with HOSTPORT_ or HOSTPORTS_ are set for you: give env another name, or drop it")
	}
	return nil
}

// validate checks the options against each other.
func (r *Request) validate() error {
	switch {
	case r.Port != 0 && r.Sticky:
		return errors.New("port and sticky both choose the number: keep one")
	case r.Keep && (r.Port != 0 || r.Sticky):
		return errors.New("keep chooses the number, as port and sticky do: use one of the three")
	case r.Symmetric && r.Protocols&UDP == 0:
		return errors.New("symmetric applies only to UDP: add udp to the protocols, or drop symmetric")
	case r.Replaces != "" && (r.ContainerPort != 0 || r.ContainerPortName != ""):
		return errors.New(`replaces gives the container port already: remove the port before the "/"`)
	case r.Port%r.Align != 0:
		return fmt.Errorf("port=%d is not a multiple of align=%d: change one, or drop align", r.Port, r.Align)
	case max(r.Port, r.ContainerPort)+r.Count-1 > portset.MaxPort:
		return fmt.Errorf("%d ports from %d run past %d: lower count or the first port", r.Count, max(r.Port, r.ContainerPort), portset.MaxPort)
	}
	return nil
}

func parseNumber(what, s string, limit int) (int, error) {
	n, ok := portset.ParsePort(s)
	if !ok || int(n) > limit {
		return 0, fmt.Errorf("%s is %s: write a whole number from 1 to %d", what, text.Quote(s), limit)
	}
	return int(n), nil
}

func isLabel(s string) bool { return len(validation.IsDNS1123Label(s)) == 0 }

func isPortName(s string) bool { return !isDigits(s) && len(validation.IsValidPortName(s)) == 0 }

func isDigits(s string) bool { return s != "" && strings.Trim(s, "0123456789") == "" }

// fold trims s and lowers its ASCII letters alone, as the admission policy's
// lowerAscii does: Unicode folding would turn the Kelvin sign into "k".
func fold(s string) string {
	return strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			return r + 'a' - 'A'
		}
		return r
	}, strings.TrimSpace(s))
}
