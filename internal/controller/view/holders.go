package view

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/ports/portset"
)

// This file tells who holds which ports on a node. Every bind raises that question, so it is answered without unpacking the node's pods.

// Holder is a bound pod, with what it holds.
type Holder struct {
	Pod  client.ObjectKey
	Held []podports.Holding
}

// Holders returns those of a node. What it returns must not be changed.
type Holders func(node string) []Holder

// HeldBy returns nothing for a pod that is not bound.
func HeldBy(pod *v1.Pod) (held []podports.Holding) {
	if pod.Spec.NodeName != "" {
		held, _ = podports.Holdings(pod) // a pod with a damaged record still holds ports
	}
	return held
}

// byHolder is the informer's own index of the pods that hold ports, by their nodes.
const byHolder = "holder"

func nodeOfHolder(stored any) ([]string, error) {
	if p := stored.(*packed); len(p.held) > 0 {
		return []string{Unpack(p).(*v1.Pod).Spec.NodeName}, nil
	}
	return nil, nil
}

// Holders reads the informer of pods, which must have been made.
func (f *Filter) Holders(node string) []Holder {
	stored, _ := (*f.podIndex.Load()).ByIndex(byHolder, node) // the index exists
	holders := make([]Holder, len(stored))
	for i := range stored {
		p := stored[i].(*packed)
		holders[i] = Holder{client.ObjectKeyFromObject(p), p.held}
	}
	return holders
}

// Neighbours returns the other pods on a pod's node that hold one of its numbers, in any protocol.
func (h Holders) Neighbours(ctx context.Context, reader client.Reader, pod *v1.Pod) (near []*v1.Pod, err error) {
	var ranges []portset.Range
	for _, held := range HeldBy(pod) {
		ranges = append(ranges, held.Ports)
	}
	own := portset.New(ranges...)
	for _, holder := range h(pod.Spec.NodeName) {
		if holder.Pod == client.ObjectKeyFromObject(pod) || !slices.ContainsFunc(holder.Held, func(held podports.Holding) bool { return own.Overlaps(held.Ports) }) {
			continue
		}
		other, err := Pod(ctx, reader, holder.Pod)
		if err != nil {
			return nil, err
		}
		// The name may have passed to a pod elsewhere meanwhile.
		if other != nil && other.Spec.NodeName == pod.Spec.NodeName {
			near = append(near, other)
		}
	}
	return near, nil
}
