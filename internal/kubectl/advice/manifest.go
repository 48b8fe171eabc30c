package advice

import (
	"maps"

	v1 "k8s.io/api/core/v1"

	"hostports.dev/scheduler/internal/admission"
)

// Manifest has the objects beside the workloads in which a port's number can stand. The zero value has none.
type Manifest struct {
	data     map[source]map[string]string
	services []*v1.Service
}

// source is a ConfigMap or a Secret.
type source struct {
	secret          bool
	namespace, name string
}

func (s source) String() string {
	if s.secret {
		return "Secret " + s.name
	}
	return "ConfigMap " + s.name
}

// AddConfigMap takes a ConfigMap whose namespace is set.
func (m *Manifest) AddConfigMap(object *v1.ConfigMap) {
	m.add(source{false, object.Namespace, object.Name}, object.BinaryData, object.Data)
}

// AddSecret takes a Secret whose namespace is set.
func (m *Manifest) AddSecret(object *v1.Secret) {
	m.add(source{true, object.Namespace, object.Name}, object.Data, object.StringData)
}

func (m *Manifest) add(s source, encoded map[string][]byte, plain map[string]string) {
	data := map[string]string{}
	for key, value := range encoded {
		data[key] = string(value)
	}
	maps.Copy(data, plain)
	if m.data == nil {
		m.data = map[source]map[string]string{}
	}
	m.data[s] = data
}

// AddService takes a Service whose namespace is set, and changes it as admission would. It returns admission's warnings and refusal.
func (m *Manifest) AddService(object *v1.Service) (warnings []string, refusal error) {
	if warnings, refusal = admission.AdmitService(object, false); refusal == nil {
		m.services = append(m.services, object)
	}
	return warnings, refusal
}

// read returns the keys and values of one of the pod's ConfigMaps or Secrets, or nil if the manifest lacks it.
func (r *review) read(secret bool, name string) (source, map[string]string) {
	s := source{secret, r.pod.Namespace, name}
	if r.manifest.data[s] == nil {
		r.missing.Insert(s)
	}
	return s, r.manifest.data[s]
}
