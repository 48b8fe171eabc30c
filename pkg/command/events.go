package command

import (
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/events"
)

// announcer adds a pod's ports to the Scheduled event, which the scheduler records as
// soon as Bind has succeeded. A separate event would cost one more write for each pod.
type announcer struct {
	ports sync.Map // *v1.Pod -> string, from Bind until the event
}

func (a *announcer) announce(pod *v1.Pod, ports string) { a.ports.Store(pod, ports) }

type announcingRecorder struct {
	events.EventRecorder
	*announcer
}

func (r announcingRecorder) Eventf(regarding, related runtime.Object, eventType, reason, action, note string, args ...any) {
	if reason == "Scheduled" {
		if ports, ok := r.ports.LoadAndDelete(regarding); ok {
			note, args = note+" with host ports %s", append(args, ports)
		}
	}
	r.EventRecorder.Eventf(regarding, related, eventType, reason, action, note, args...)
}
