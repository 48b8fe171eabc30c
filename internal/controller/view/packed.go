package view

import (
	"reflect"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hostports.dev/scheduler/internal/ports/podports"
)

// packable is one of Kubernetes' own kinds.
type packable interface {
	client.Object
	Marshal() ([]byte, error)
	Unmarshal([]byte) error
}

// packed is how the cache holds pods, nodes and slices: as protobuf, since a v1.Pod takes 1,240 bytes even when it is empty.
//
// The cache's reader returns an object's deep copy, and that of a packed one has the real type. So deep
// copies must be on for these kinds. Event handlers and index functions get what is stored, and call Unpack.
type packed struct {
	// ObjectMeta has only what the cache itself reads.
	metav1.ObjectMeta
	kind   reflect.Type
	data   []byte
	serial uint32
	// held is what HeldBy says of a pod.
	held []podports.Holding
}

type unpacked struct {
	from   *packed
	object packable
}

var (
	// recent spares the handlers of an event, and the loops that they start, from each decoding the same object.
	recent  [512]atomic.Pointer[unpacked]
	serials atomic.Uint32
)

func (p *packed) place() *atomic.Pointer[unpacked] { return &recent[p.serial%uint32(len(recent))] }

// pack takes the object over.
func pack(object packable) (*packed, error) {
	p := &packed{kind: reflect.TypeOf(object).Elem(), serial: serials.Add(1)}
	copyMeta(p, object)
	copyMeta(object, &metav1.ObjectMeta{})
	var err error
	p.data, err = object.Marshal()
	copyMeta(object, p)
	p.place().Store(&unpacked{p, object})
	return p, err
}

func copyMeta(to, from metav1.Object) {
	to.SetNamespace(from.GetNamespace())
	to.SetName(from.GetName())
	to.SetResourceVersion(from.GetResourceVersion())
	to.SetLabels(from.GetLabels())
}

// Unpack returns the object for what an informer stores. It must not be changed.
func Unpack(stored client.Object) client.Object {
	p, isPacked := stored.(*packed)
	if !isPacked {
		return stored
	}
	if u := p.place().Load(); u != nil && u.from == p {
		return u.object
	}
	object := reflect.New(p.kind).Interface().(packable)
	utilruntime.Must(object.Unmarshal(p.data)) // this process has encoded it
	copyMeta(object, p)
	p.place().Store(&unpacked{p, object})
	return object
}

// DeepCopyObject copies only the outermost struct, in which the cache's reader sets the kind.
func (p *packed) DeepCopyObject() runtime.Object {
	object := reflect.New(p.kind)
	object.Elem().Set(reflect.ValueOf(Unpack(p)).Elem())
	return object.Interface().(runtime.Object)
}

func (*packed) GetObjectKind() schema.ObjectKind { return schema.EmptyObjectKind }
