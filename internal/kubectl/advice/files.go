package advice

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"

	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/text"
)

// This file searches the files that ConfigMaps and Secrets put into a pod.

// namedLines is how many of a file's matching lines are listed.
const namedLines = 5

// file is a key of a ConfigMap or a Secret.
type file struct {
	from         source
	key, content string
}

// filesOf returns a volume's files by their paths, and whether those are all of them.
func (r *review) filesOf(volume *v1.Volume) (files map[string]file, complete bool) {
	files, complete = map[string]file{}, true
	add := func(secret bool, name string, items []v1.KeyToPath) {
		from, data := r.read(secret, name)
		complete = complete && data != nil
		for _, item := range items {
			if content, ok := data[item.Key]; ok {
				files[path.Clean(item.Path)] = file{from, item.Key, content}
			}
		}
		if len(items) == 0 {
			for key, content := range data {
				files[key] = file{from, key, content}
			}
		}
	}
	switch {
	case volume.ConfigMap != nil:
		add(false, volume.ConfigMap.Name, volume.ConfigMap.Items)
	case volume.Secret != nil:
		add(true, volume.Secret.SecretName, volume.Secret.Items)
	case volume.Projected != nil:
		for _, part := range volume.Projected.Sources {
			switch {
			case part.ConfigMap != nil:
				add(false, part.ConfigMap.Name, part.ConfigMap.Items)
			case part.Secret != nil:
				add(true, part.Secret.Name, part.Secret.Items)
			default:
				complete = false
			}
		}
	default:
		complete = false
	}
	return files, complete
}

func (r *review) searchFiles() {
	subPaths := map[string][]string{}
	for _, c := range r.containers() {
		for _, mount := range c.VolumeMounts {
			subPaths[mount.Name] = append(subPaths[mount.Name], path.Clean(mount.SubPath))
		}
	}
	for _, volume := range r.pod.Spec.Volumes {
		if subPaths[volume.Name] == nil {
			continue
		}
		files, _ := r.filesOf(&volume)
		for _, name := range slices.Sorted(maps.Keys(files)) {
			shows := func(subPath string) bool { return subPath == "." || strings.HasPrefix(name+"/", subPath+"/") }
			if slices.ContainsFunc(subPaths[volume.Name], shows) {
				r.searchFile(podports.File{Volume: volume.Name, Path: name}, files[name])
			}
		}
	}
}

// searchFile reports a file once for each request, since one option changes all of a block's numbers.
func (r *review) searchFile(place podports.File, f file) {
	var first []oldNumber
	lines := map[*podports.Request][]int{}
	line, counted := 1, 0
	for m := range r.matches(f.content) {
		line, counted = line+strings.Count(f.content[counted:m.start], "\n"), m.start
		if lines[m.request] == nil {
			first = append(first, m.oldNumber)
		}
		lines[m.request] = append(lines[m.request], line)
	}
	for _, old := range first {
		// Two requests can replace one number, each in its own protocol.
		if slices.ContainsFunc(r.requests, func(other podports.Request) bool {
			return other.OldPort == old.request.OldPort && slices.Contains(other.FileList(), place)
		}) {
			continue
		}
		where := fmt.Sprintf("%s, key %s, %s", f.from, f.key, describeLines(slices.Compact(lines[old.request])))
		key, option := podports.RequestPrefix+old.request.Name, place.Volume+"/"+place.Path
		value := withFile(r.pod.Annotations[key], option)
		if parsed, err := podports.ParseRequest(old.request.Name, value); err == nil && slices.Contains(parsed.FileList(), place) {
			r.annotate(key, value)
			r.report(old, where, fmt.Sprintf("file=%s in the request %s", option, old.request.Name))
		} else {
			r.searchText(strconv.Itoa(int(old.number)), where, "$(%s) in its place, and "+place.Volume+" in the annotation "+podports.RenderKey)
		}
	}
}

func describeLines(lines []int) string {
	var named []string
	for _, line := range lines[:min(len(lines), namedLines)] {
		named = append(named, strconv.Itoa(line))
	}
	switch {
	case len(lines) == 1:
		return "line " + named[0]
	case len(lines) > namedLines:
		return fmt.Sprintf("lines %s and %d more", strings.Join(named, ", "), len(lines)-namedLines)
	}
	return "lines " + strings.Join(named, ", ")
}

// withFile adds a file to a request's value.
func withFile(value, file string) string {
	options := strings.Split(strings.TrimSuffix(strings.TrimSpace(value), ","), ",")
	for i, option := range options {
		if key, _, _ := strings.Cut(option, "="); strings.EqualFold(strings.TrimSpace(key), "file") {
			options[i] = strings.TrimRight(option, " ") + "+" + file
			return strings.Join(options, ",")
		}
	}
	return strings.Join(append(options, "file="+file), ",")
}

// checkFileOptions notes an option file that would stop the pod as it starts.
func (r *review) checkFileOptions() {
	for _, request := range r.requests {
		for _, place := range request.FileList() {
			i := slices.IndexFunc(r.pod.Spec.Volumes, func(v v1.Volume) bool { return v.Name == place.Volume })
			if i < 0 {
				continue // admission refuses that
			}
			files, complete := r.filesOf(&r.pod.Spec.Volumes[i])
			switch f, found := files[place.Path]; {
			case !found && complete:
				r.notef("The pod would not start, because the request %s names the file %s, which the volume %s lacks.", request.Name, place.Path, place.Volume)
			case found && !mentions(f.content, request):
				r.notef("The pod would not start, because the request %s replaces %d in %s/%s, which does not have that number.", request.Name, request.OldPort, place.Volume, place.Path)
			}
		}
	}
}

func mentions(content string, request podports.Request) bool {
	for n := range text.Numbers(content) {
		if found, _ := podports.Replacing([]podports.Request{request}, int32(n.Value), request.Protocols); found != nil {
			return true
		}
	}
	return false
}
