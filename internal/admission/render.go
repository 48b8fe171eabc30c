package admission

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/text"
)

// This file has the helper write ports into a pod's configuration files. An init container copies
// each volume into an emptyDir as it does so, and the other containers mount that in its place.

const (
	// copyPrefix starts the name of each such emptyDir.
	copyPrefix = "hostports-rendered-"
	// maxRendered is how many volumes a pod may have rendered.
	maxRendered = 32
)

// rendering is what the helper does to one volume.
type rendering struct {
	// expand says that the HOSTPORT_ variables are expanded in all its files.
	expand bool
	// edits has the requests whose old numbers are replaced in each file.
	edits map[string][]podports.Request
}

// renderingsOf returns the renderings by their volumes' names.
func renderingsOf(pod *v1.Pod, requests []podports.Request) map[string]*rendering {
	all := map[string]*rendering{}
	of := func(volume string) *rendering {
		if all[volume] == nil {
			all[volume] = &rendering{edits: map[string][]podports.Request{}}
		}
		return all[volume]
	}
	if list, ok := pod.Annotations[podports.RenderKey]; ok {
		for volume := range strings.SplitSeq(strings.TrimSuffix(strings.TrimSpace(list), ","), ",") {
			of(strings.ToLower(strings.TrimSpace(volume))).expand = true
		}
	}
	for _, r := range requests {
		for _, file := range r.FileList() {
			edits := of(file.Volume).edits
			edits[file.Path] = append(edits[file.Path], r)
		}
	}
	return all
}

func checkRendering(pod *v1.Pod, requests []podports.Request) error {
	for key := range pod.Annotations {
		if key != podports.RenderKey && strings.EqualFold(key, podports.RenderKey) {
			return fmt.Errorf("annotation %s: the key has capitals: write %s in lower case", key, podports.RenderKey)
		}
	}
	renderings := renderingsOf(pod, requests)
	if err := checkRenderedCount(renderings); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(renderings)) {
		if err := cmp.Or(checkVolume(pod, name), renderings[name].checkEdits()); err != nil {
			return fmt.Errorf("the volume %s cannot be rendered for the annotation %s or the option file: %w", text.Quote(name), podports.RenderKey, err)
		}
	}
	return nil
}

func checkRenderedCount(renderings map[string]*rendering) error {
	if len(renderings) > maxRendered {
		return fmt.Errorf("the annotation %s and the option file name %d volumes and the limit is %d: join some in a projected volume", podports.RenderKey, len(renderings), maxRendered)
	}
	return nil
}

func checkVolume(pod *v1.Pod, name string) error {
	isRenewed := func(source v1.VolumeProjection) bool {
		return source.ConfigMap == nil && source.Secret == nil && source.DownwardAPI == nil
	}
	switch volume := volumeNamed(pod, name); {
	case volume == nil:
		var names []string
		for _, other := range pod.Spec.Volumes[:min(len(pod.Spec.Volumes), 20)] {
			names = append(names, other.Name)
		}
		return fmt.Errorf("the pod has none of that name, and its volumes include %.63q", names)
	case volume.ConfigMap == nil && volume.Secret == nil && volume.Projected == nil:
		return errors.New("it is not a ConfigMap, Secret or projected volume")
	case volume.Projected != nil && slices.ContainsFunc(volume.Projected.Sources, isRenewed):
		return errors.New("it has a token or a certificate, and a copy of that would expire: move it to a volume of its own")
	case len(readersOf(pod, name)) == 0:
		return errors.New("no container mounts it")
	}
	return nil
}

func (r *rendering) checkEdits() error {
	for _, file := range slices.Sorted(maps.Keys(r.edits)) {
		for i, a := range r.edits[file] {
			for _, b := range r.edits[file][:i] {
				if a.OldPort == b.OldPort && a.Name != b.Name {
					return fmt.Errorf("the requests %s and %s would both change %d in %s: make them one request, as with tcp+udp, or write their variables in the file", b.Name, a.Name, a.OldPort, text.Quote(file))
				}
			}
		}
	}
	return nil
}

// readersOf returns the containers that mount a volume, or already its rendered copy.
func readersOf(pod *v1.Pod, volume string) (readers []*v1.Container) {
	copied := copyName(volume)
	for c := range allContainers(pod) {
		if c.Name != podports.RenderContainer && slices.ContainsFunc(c.VolumeMounts, func(m v1.VolumeMount) bool { return m.Name == volume || m.Name == copied }) {
			readers = append(readers, c)
		}
	}
	return readers
}

// copyName returns the name of the emptyDir that takes a volume's place.
func copyName(volume string) string {
	if name := copyPrefix + volume; len(name) <= validation.DNS1123LabelMaxLength {
		return name
	}
	return fmt.Sprintf("%s%.8x", copyPrefix, sha256.Sum256([]byte(volume)))
}

func (m *mutation) renderVolumes() {
	renderings := renderingsOf(m.pod, m.requests)
	command := []string{"/probe", "render"}
	var mounts []v1.VolumeMount
	var served *v1.Container
	var needsGroup, needsRoot bool
	for _, name := range slices.Sorted(maps.Keys(renderings)) {
		if checkVolume(m.pod, name) != nil {
			continue // with validation off, the pod gets this far
		}
		volume, readers := *volumeNamed(m.pod, name), readersOf(m.pod, name)
		served = cmp.Or(served, readers[0])
		if m.isPrivate(&volume) {
			needsGroup, needsRoot = true, needsRoot || slices.ContainsFunc(readers, m.mayBeRoot)
		}
		m.repoint(readers, name)
		medium := v1.StorageMediumDefault
		if isSecret(&volume) {
			medium = v1.StorageMediumMemory
			command = append(command, "--secret="+name)
		}
		m.addEmptyDir(copyName(name), medium)
		mounts = append(mounts, v1.VolumeMount{Name: name, MountPath: "/in/" + name, ReadOnly: true}, v1.VolumeMount{Name: copyName(name), MountPath: "/out/" + name})
		command = append(command, renderings[name].flags(name)...)
	}
	if served == nil {
		return
	}
	renderer := m.helper(podports.RenderContainer, served)
	renderer.Command, renderer.SecurityContext = command, cmp.Or(renderer.SecurityContext, &v1.SecurityContext{})
	if needsGroup {
		renderer.SecurityContext.RunAsGroup = new(int64(0))
	}
	if needsRoot {
		renderer.SecurityContext.RunAsUser, renderer.SecurityContext.RunAsNonRoot = new(int64(0)), new(false)
	}
	for _, mount := range mounts {
		if !slices.ContainsFunc(renderer.VolumeMounts, func(had v1.VolumeMount) bool { return had.MountPath == mount.MountPath }) {
			renderer.VolumeMounts = append(renderer.VolumeMounts, mount)
		}
	}
}

func (r *rendering) flags(volume string) (flags []string) {
	if r.expand {
		flags = append(flags, "--expand="+volume)
	}
	for _, file := range slices.Sorted(maps.Keys(r.edits)) {
		for _, request := range r.edits[file] {
			flags = append(flags, asText(fmt.Sprintf("--replace=%s:%d:%d:%s/%s", request.Name, request.OldPort, request.Count, volume, file)))
		}
	}
	return flags
}

// repoint keeps all else about each mount, such as its subPath. The kubelet mounts the original read-only, whatever the mount says.
func (m *mutation) repoint(readers []*v1.Container, volume string) {
	for _, c := range readers {
		for i := range c.VolumeMounts {
			if mount := &c.VolumeMounts[i]; mount.Name == volume {
				mount.Name, mount.ReadOnly, m.overruled = copyName(volume), true, true
			}
		}
		allowNestedMounts(c, copyName(volume))
	}
}

// allowNestedMounts makes a mount writable if it has another inside it. The kubelet makes the directories
// for those in a ConfigMap or a Secret, but in an emptyDir that is left to the container runtime.
func allowNestedMounts(c *v1.Container, volume string) {
	var paths []string
	for _, mount := range c.VolumeMounts {
		paths = append(paths, path.Clean(mount.MountPath))
	}
	slices.Sort(paths)
	for i := range c.VolumeMounts {
		mount := &c.VolumeMounts[i]
		inside := path.Clean(mount.MountPath) + "/"
		if next, _ := slices.BinarySearch(paths, inside); mount.Name == volume && next < len(paths) && strings.HasPrefix(paths[next], inside) {
			mount.ReadOnly, mount.RecursiveReadOnly = false, nil
		}
	}
}

func isSecret(volume *v1.Volume) bool {
	return volume.Secret != nil || volume.Projected != nil && slices.ContainsFunc(volume.Projected.Sources, func(s v1.VolumeProjection) bool { return s.Secret != nil })
}

// isPrivate reports whether the volume has a file that only the user or the group root may read. To read it, and to give its copy
// the same readers, the helper then joins that group, and becomes that user if a reader may be. It still has no capability.
func (m *mutation) isPrivate(volume *v1.Volume) bool {
	return podSecurity(m.pod).FSGroup == nil && slices.ContainsFunc(modesOf(volume), func(mode *int32) bool { return mode != nil && *mode&0o004 == 0 })
}

func (m *mutation) mayBeRoot(c *v1.Container) bool {
	own, pod := ptr.Deref(c.SecurityContext, v1.SecurityContext{}), podSecurity(m.pod)
	return ptr.Deref(cmp.Or(own.RunAsUser, pod.RunAsUser), 0) == 0 && !ptr.Deref(cmp.Or(own.RunAsNonRoot, pod.RunAsNonRoot), false)
}

// modesOf returns the volume's default mode and those of its items. Nil stands for one that is not set.
func modesOf(volume *v1.Volume) (modes []*int32) {
	add := func(items []v1.KeyToPath) {
		for _, item := range items {
			modes = append(modes, item.Mode)
		}
	}
	switch {
	case volume.ConfigMap != nil:
		add(volume.ConfigMap.Items)
		return append(modes, volume.ConfigMap.DefaultMode)
	case volume.Secret != nil:
		add(volume.Secret.Items)
		return append(modes, volume.Secret.DefaultMode)
	}
	for _, source := range volume.Projected.Sources {
		add(ptr.Deref(source.ConfigMap, v1.ConfigMapProjection{}).Items)
		add(ptr.Deref(source.Secret, v1.SecretProjection{}).Items)
		for _, item := range ptr.Deref(source.DownwardAPI, v1.DownwardAPIProjection{}).Items {
			modes = append(modes, item.Mode)
		}
	}
	return append(modes, volume.Projected.DefaultMode)
}
