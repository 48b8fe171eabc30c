package allocator

import (
	"slices"
	"strings"

	"hostports.dev/scheduler/internal/ports/podports"
)

// Reason is the kind of a Refusal. Its values are used as metric labels.
type Reason string

// Why a pod is refused.
const (
	InvalidRequest    Reason = "invalid_request"
	PoolsUnavailable  Reason = "pools_unavailable"
	UnknownPool       Reason = "unknown_pool"
	Namespace         Reason = "namespace"
	NoClaims          Reason = "no_claims"
	Group             Reason = "group"
	AwaitsNode        Reason = "awaits_node"
	Searching         Reason = "searching"
	AwaitsAgent       Reason = "awaits_agent"
	PoolExhausted     Reason = "pool_exhausted"
	PortInUse         Reason = "port_in_use"
	PortReserved      Reason = "port_reserved"
	BadNodeAnnotation Reason = "bad_node_annotation"
	NoAddress         Reason = "no_address"
	NoForwarding      Reason = "no_forwarding"
	PoolNotOffered    Reason = "pool_not_offered"
)

// opening is the words that one kind of message starts with.
type opening struct {
	reason Reason
	words  string
}

// openings has the kinds that hold on every node first, and then those closest to a fit.
var openings = []opening{
	{InvalidRequest, "invalid host port request: "},
	{PoolsUnavailable, "the scheduler cannot read the host port pools: "},
	{UnknownPool, "no host port pool is serving under the name "},
	{Namespace, "the pod's namespace may not "},
	{NoClaims, "the option keep needs claims, which are off: "},
	{Group, "the pod's group "},
	{AwaitsNode, "node(s) are not "},
	{Searching, "node(s) are still being searched "},
	{AwaitsAgent, "node(s) are waiting for their agent to report "},
	{PoolExhausted, "node(s) didn't have enough free ports in pool "},
	{PortInUse, "node(s) already use host port "},
	{PortReserved, "node(s) have reserved host port "},
	{BadNodeAnnotation, "node(s) have an unreadable annotation "},
	{NoAddress, "node(s) have no address of type "},
	{NoForwarding, "node(s) don't forward host ports to the pod network "},
	{PoolNotOffered, "node(s) don't offer host port pool "},
}

// Refusal says why a pod cannot have its ports. Its message is the same on every
// node, so that the scheduler can add them up, and never names a pod of another namespace.
type Refusal struct {
	Reason  Reason
	Message string
	// Pool is the pool concerned, if any.
	Pool string
	// Port is the static or exact port concerned, for PortInUse and PortReserved.
	Port podports.Holding
	// Lingering says that only the ports of pods which were deleted by force are in the way.
	Lingering bool
}

// ErrUnreported is the refusal of a node whose agent is about to make its first report.
var ErrUnreported = refuse(AwaitsAgent, "which ports host processes use")

func refuse(reason Reason, rest string) *Refusal {
	i := slices.IndexFunc(openings, func(o opening) bool { return o.reason == reason })
	return &Refusal{Reason: reason, Message: openings[i].words + rest}
}

func (r *Refusal) inPool(pool string) *Refusal { r.Pool = pool; return r }

func (r *Refusal) atPort(port podports.Holding) *Refusal { r.Port = port; return r }

// Because returns the refusal with words added that say what is in the way.
func (r *Refusal) Because(words string) *Refusal {
	explained := *r
	explained.Message += " (" + words + ")"
	return &explained
}

// Error returns the message.
func (r *Refusal) Error() string { return r.Message }

// EvictionMayHelp reports whether the pod might fit if other pods left the node.
func (r *Refusal) EvictionMayHelp() bool { return r.Reason == PoolExhausted || r.Reason == PortInUse }

// MentionsRefusal reports whether the scheduler's summary of why a pod has no node contains a refusal's message.
func MentionsRefusal(summary string) bool {
	return strings.Contains(summary, "host port") || strings.Contains(summary, ErrNamespaceUnseen.Message) ||
		slices.ContainsFunc(openings, func(o opening) bool { return strings.Contains(summary, o.words) })
}

// Reasons returns every Reason, in the order in which to report them if a pod has several.
func Reasons() (reasons []Reason) {
	for _, opening := range openings {
		reasons = append(reasons, opening.reason)
	}
	return reasons
}
