package cluster

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	configv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/utils/ptr"
	kjson "sigs.k8s.io/json"

	"hostports.dev/scheduler/internal/ports/profiles"
	"hostports.dev/scheduler/pkg/apis/config"
)

// Profile is a scheduler profile that runs the HostPorts plugin.
type Profile struct {
	// SchedulerName is empty if it is not known. The profile then serves every name.
	SchedulerName string
	Args          config.HostPortsArgs
}

// ParseConfig reads a KubeSchedulerConfiguration. At least one profile must run
// HostPorts. Their arguments are defaulted and validated.
func ParseConfig(data []byte) (*Catalog, error) {
	// The same two steps as kubectl takes to read a manifest.
	decoder := utilyaml.NewYAMLOrJSONDecoder(transform.NewReader(bytes.NewReader(data), unicode.BOMOverride(unicode.UTF8.NewDecoder())), 4096)
	var file configv1.KubeSchedulerConfiguration
	for file.Kind != "KubeSchedulerConfiguration" {
		file = configv1.KubeSchedulerConfiguration{}
		if err := decoder.Decode(&file); errors.Is(err, io.EOF) {
			return nil, errors.New("it has no document of kind KubeSchedulerConfiguration")
		} else if err != nil {
			return nil, err
		}
	}
	ours, err := profiles.WithPlugin(file.Profiles)
	if err != nil {
		return nil, err
	} else if len(ours) == 0 {
		return nil, fmt.Errorf("no profile enables %s", config.PluginName)
	}
	c := &Catalog{}
	if election := file.LeaderElection; ptr.Deref(election.LeaderElect, true) {
		c.Lease = types.NamespacedName{
			Namespace: cmp.Or(election.ResourceNamespace, configv1.SchedulerDefaultLockObjectNamespace), Name: cmp.Or(election.ResourceName, configv1.SchedulerDefaultLockObjectName),
		}
	}
	for i, p := range file.Profiles {
		profile := Profile{SchedulerName: profiles.Name(p)}
		if !ours.Has(profile.SchedulerName) {
			c.withoutPlugin = append(c.withoutPlugin, profile.SchedulerName)
			continue
		}
		path := field.NewPath("profiles").Index(i).Child("pluginConfig")
		for j, plugin := range p.PluginConfig {
			if plugin.Name == config.PluginName && len(plugin.Args.Raw) > 0 {
				path = path.Index(j).Child("args")
				unknown, err := kjson.UnmarshalStrict(plugin.Args.Raw, &profile.Args)
				if err := errors.Join(append(unknown, err)...); err != nil {
					return nil, fmt.Errorf("%s: %w", path, err)
				}
			}
		}
		profile.Args.SetDefaults()
		if errs := profile.Args.Validate(path); len(errs) > 0 {
			return nil, errs.ToAggregate()
		}
		c.Profiles = append(c.Profiles, profile)
	}
	return c, nil
}
