package profiles

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"
	configv1 "k8s.io/kube-scheduler/config/v1"
	"sigs.k8s.io/yaml"
)

func TestWithPlugin(t *testing.T) {
	const ours, binder, all = "[{name: HostPorts}]", "[{name: DefaultBinder}]", "[{name: '*'}]"
	plugins := func(multiPointDisabled, bind string) string {
		return "{schedulerName: a, plugins: {multiPoint: {enabled: " + ours + ", disabled: " + multiPointDisabled + "}, bind: {" + bind + "}}}"
	}
	for name, c := range map[string]struct{ profiles, want string }{
		"listed twice":                      {plugins("[]", "enabled: "+ours), "[a]"},
		"beside a stock profile":            {"{schedulerName: b}," + plugins("[]", "enabled: "+ours), "[a]"},
		"without a name":                    {"{plugins: {bind: {enabled: " + ours + "}}}", "[default-scheduler]"},
		"DefaultBinder disabled under bind": {plugins("[]", "disabled: "+binder), "[a]"},
		"DefaultBinder disabled everywhere": {plugins(binder, ""), "[a]"},
		"all default plugins disabled":      {plugins(all, ""), "[a]"},
		"all binders disabled but ours":     {plugins("[]", "enabled: "+ours+", disabled: "+all), "[a]"},
		"all binders disabled":              {plugins(binder, "disabled: "+all), "[]"},
		"disabled under bind":               {plugins(binder, "disabled: "+ours), "[]"},
		"behind DefaultBinder":              {plugins("[]", ""), "profiles[0].plugins: HostPorts comes after DefaultBinder"},
		"listed behind DefaultBinder":       {plugins("[]", "enabled: [{name: DefaultBinder}, {name: HostPorts}]"), "profiles[0].plugins: HostPorts comes after DefaultBinder"},
		"configured but not enabled":        {"{schedulerName: b}, {pluginConfig: " + ours + "}", "profiles[1].plugins: HostPorts is configured but not enabled"},
	} {
		var profiles []configv1.KubeSchedulerProfile
		if err := yaml.UnmarshalStrict([]byte("["+c.profiles+"]"), &profiles); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		names, err := WithPlugin(profiles)
		got := fmt.Sprint(sets.List(names))
		if err != nil {
			got = err.Error()
		}
		if !strings.HasPrefix(got, c.want) {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
