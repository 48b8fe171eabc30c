package webhook

import (
	"errors"
	"strconv"
	"strings"

	"gomodules.xyz/jsonpatch/v2"
	"k8s.io/apimachinery/pkg/runtime"
)

// patchBetween returns the JSON patch from one version of an object to another. It pairs the items of a list by their names.
// The usual diff pairs them by position, so with an init container put first, a field that is newer than this program would end up on another container.
func patchBetween(before, after runtime.Object) ([]jsonpatch.Operation, error) {
	a, beforeErr := runtime.DefaultUnstructuredConverter.ToUnstructured(before)
	b, afterErr := runtime.DefaultUnstructuredConverter.ToUnstructured(after)
	var p patch
	p.objects("", a, b)
	return p, errors.Join(beforeErr, afterErr)
}

type patch []jsonpatch.Operation

func (p *patch) add(operation, path string, value any) {
	*p = append(*p, jsonpatch.NewOperation(operation, path, value))
}

var escapeKey = strings.NewReplacer("~", "~0", "/", "~1")

func (p *patch) values(path string, before, after any) {
	switch before := before.(type) {
	case map[string]any:
		if after, ok := after.(map[string]any); ok {
			p.objects(path, before, after)
			return
		}
	case []any:
		if after, ok := after.([]any); ok {
			p.lists(path, before, after)
			return
		}
	default:
		if before == after {
			return
		}
	}
	p.add("replace", path, after)
}

func (p *patch) objects(path string, before, after map[string]any) {
	for key := range before {
		if _, stays := after[key]; !stays {
			p.add("remove", path+"/"+escapeKey.Replace(key), nil)
		}
	}
	for key, value := range after {
		if old, was := before[key]; was {
			p.values(path+"/"+escapeKey.Replace(key), old, value)
		} else {
			p.add("add", path+"/"+escapeKey.Replace(key), value)
		}
	}
}

func (p *patch) lists(path string, before, after []any) {
	toCome := map[string]int{}
	for _, item := range after {
		toCome[nameOf(item)]++
	}
	for done := 0; done < len(after) || len(before) > 0; {
		at := path + "/" + strconv.Itoa(done)
		switch {
		case len(before) > 0 && toCome[nameOf(before[0])] == 0:
			p.add("remove", at, nil)
			before = before[1:]
			continue
		case len(before) > 0 && nameOf(before[0]) == nameOf(after[done]):
			p.values(at, before[0], after[done])
			before = before[1:]
		default:
			p.add("add", at, after[done])
		}
		toCome[nameOf(after[done])]--
		done++
	}
}

// nameOf is empty for an item without a name, so such items are paired in their order.
func nameOf(item any) string {
	object, _ := item.(map[string]any)
	name, _ := object["name"].(string)
	return name
}
