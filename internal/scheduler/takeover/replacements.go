package takeover

import (
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
)

// splitReplacements makes a pod informer tell its handlers that a pod was deleted
// and another added, when a relist finds a new UID under an old name.
//
// client-go reports that as one update, and kube-scheduler takes it for one pod:
// it exits if the old pod was bound to another node than the new, and keeps the
// old one in its cache for good if it was assumed.
func splitReplacements(pods cache.SharedIndexInformer) cache.SharedIndexInformer {
	return splitInformer{pods}
}

type splitInformer struct{ cache.SharedIndexInformer }

func (s splitInformer) AddEventHandler(handler cache.ResourceEventHandler) (cache.ResourceEventHandlerRegistration, error) {
	return s.SharedIndexInformer.AddEventHandler(splitHandler{handler})
}

func (s splitInformer) AddEventHandlerWithResyncPeriod(handler cache.ResourceEventHandler, period time.Duration) (cache.ResourceEventHandlerRegistration, error) {
	return s.SharedIndexInformer.AddEventHandlerWithResyncPeriod(splitHandler{handler}, period)
}

func (s splitInformer) AddEventHandlerWithOptions(handler cache.ResourceEventHandler, options cache.HandlerOptions) (cache.ResourceEventHandlerRegistration, error) {
	return s.SharedIndexInformer.AddEventHandlerWithOptions(splitHandler{handler}, options)
}

type splitHandler struct{ cache.ResourceEventHandler }

func (h splitHandler) OnUpdate(before, after any) {
	if before.(*v1.Pod).UID == after.(*v1.Pod).UID {
		h.ResourceEventHandler.OnUpdate(before, after)
		return
	}
	h.OnDelete(before)
	h.OnAdd(after, false)
}
