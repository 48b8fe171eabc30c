package admission

import (
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"hostports.dev/scheduler/internal/ports/podports"
)

// This file adds the init containers and volumes with which the helper probes ports and renders files.

// These annotations each list some of a pod's volumes.
const (
	// safeToEvictKey has those that need not keep Cluster Autoscaler from removing the pod's node.
	safeToEvictKey = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"
	// notBackedUpKey has those that Velero leaves out. It would restore a rendered file over the new one, with a port that the pod no longer holds.
	notBackedUpKey = "backup.velero.io/backup-volumes-excludes"
)

// addEmptyDir reports whether the volume is new.
func (m *mutation) addEmptyDir(name string, medium v1.StorageMedium) bool {
	if volumeNamed(m.pod, name) != nil {
		return false
	}
	m.pod.Spec.Volumes = append(m.pod.Spec.Volumes, v1.Volume{Name: name, VolumeSource: v1.VolumeSource{EmptyDir: &v1.EmptyDirVolumeSource{Medium: medium}}})
	for _, key := range [...]string{safeToEvictKey, notBackedUpKey} {
		m.pod.Annotations[key] = strings.TrimPrefix(m.pod.Annotations[key]+","+name, ",")
	}
	return true
}

func volumeNamed(pod *v1.Pod, name string) *v1.Volume {
	if i := slices.IndexFunc(pod.Spec.Volumes, func(v v1.Volume) bool { return v.Name == name }); i >= 0 {
		return &pod.Spec.Volumes[i]
	}
	return nil
}

// helper returns the init container of this name, and adds it if it is missing. It goes first, so it runs alone. With no more
// resources than the container that it serves, it changes neither the pod's share of a quota nor its QoS class.
// It meets the restricted Pod Security level, and names no user, because OpenShift chooses that.
func (m *mutation) helper(name string, serves *v1.Container) *v1.Container {
	inits := &m.pod.Spec.InitContainers
	if i := slices.IndexFunc(*inits, func(c v1.Container) bool { return c.Name == name }); i >= 0 {
		return &(*inits)[i]
	}
	helper := v1.Container{
		Name: name, Image: m.HelperImage, ImagePullPolicy: m.HelperPullPolicy,
		Resources:                v1.ResourceRequirements{Requests: standardOnly(serves.Resources.Requests), Limits: standardOnly(serves.Resources.Limits)},
		TerminationMessagePolicy: v1.TerminationMessageFallbackToLogsOnError,
		SecurityContext: &v1.SecurityContext{
			RunAsNonRoot:             new(ptr.Deref(podSecurity(m.pod).RunAsUser, -1) != 0),
			AllowPrivilegeEscalation: new(false),
			ReadOnlyRootFilesystem:   new(true),
			Capabilities:             &v1.Capabilities{Drop: []v1.Capability{"ALL"}},
			SeccompProfile:           &v1.SeccompProfile{Type: v1.SeccompProfileTypeRuntimeDefault},
		},
	}
	*inits = slices.Insert(*inits, 0, helper)
	return &(*inits)[0]
}

func isHelper(c *v1.Container) bool {
	return c.Name == helperName || c.Name == podports.RenderContainer
}

// keepHelpersAhead moves the helpers back to the front if a later webhook has put a container that needs their work before them.
func (m *mutation) keepHelpersAhead() {
	inits, needed := m.pod.Spec.InitContainers, false
	for i := range inits {
		if !isHelper(&inits[i]) {
			needed = needed || slices.ContainsFunc(inits[i].VolumeMounts, func(mount v1.VolumeMount) bool {
				return mount.Name == helperName || strings.HasPrefix(mount.Name, copyPrefix)
			})
		} else if needed {
			helper := inits[i]
			copy(inits[1:], inits[:i])
			inits[0] = helper
		}
	}
}

func podSecurity(pod *v1.Pod) v1.PodSecurityContext {
	return ptr.Deref(pod.Spec.SecurityContext, v1.PodSecurityContext{})
}

func standardOnly(list v1.ResourceList) v1.ResourceList {
	list = list.DeepCopy()
	maps.DeleteFunc(list, func(name v1.ResourceName, _ resource.Quantity) bool {
		return name != v1.ResourceCPU && name != v1.ResourceMemory && name != v1.ResourceEphemeralStorage
	})
	return list
}
