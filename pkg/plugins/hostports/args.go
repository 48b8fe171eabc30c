package hostports

import (
	"fmt"

	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	schedulerconfig "k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/scheme"
	schedulerconfigv1 "k8s.io/kubernetes/pkg/scheduler/apis/config/v1"

	"hostports.dev/scheduler/pkg/apis/config"
)

// With HostPortsArgs in its two schemes, kube-scheduler decodes it strictly and
// defaults it like its own plugins' arguments. There is one version so far, so
// one type serves as both v1 and the internal version.
func init() {
	utilruntime.Must(addToScheme(scheme.Scheme))
	// The scheme for converting arguments is made from this builder on first use.
	// Asking for it here would shut out the plugins whose packages initialize later.
	schedulerconfig.SchemeBuilder.Register(addToScheme)
}

func addToScheme(s *runtime.Scheme) error {
	s.AddKnownTypes(schedulerconfigv1.SchemeGroupVersion, &config.HostPortsArgs{})
	s.AddKnownTypes(schedulerconfig.SchemeGroupVersion, &config.HostPortsArgs{})
	s.AddTypeDefaultingFunc(&config.HostPortsArgs{}, func(args any) { args.(*config.HostPortsArgs).SetDefaults() })
	return nil
}

func readArgs(object runtime.Object) (*config.HostPortsArgs, error) {
	args := &config.HostPortsArgs{}
	if object != nil {
		given, ok := object.(*config.HostPortsArgs)
		if !ok {
			return nil, fmt.Errorf("want args of type HostPortsArgs, got %T", object)
		}
		args = given.DeepCopy()
	}
	args.SetDefaults()
	return args, args.Validate(field.NewPath("args")).ToAggregate()
}
