package admission

import (
	"fmt"
	"slices"

	"github.com/spf13/pflag"
	v1 "k8s.io/api/core/v1"

	"hostports.dev/scheduler/internal/version"
)

// AddFlags adds the controller's flags for the settings. Their defaults are the chart's.
func (s *Settings) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&s.SchedulerName, "scheduler-name", "hostport-scheduler", "the schedulerName of the profile that assigns ports")
	flags.BoolVar(&s.Mutate, "mutate", true, "fill in what a pod with requests needs")
	flags.BoolVar(&s.Validate, "validate", true, "refuse a pod that cannot work, and warn of likely mistakes")
	flags.BoolVar(&s.Claims, "claims", true, "write a HostPortClaim for each pod with the option keep")
	flags.IntVar(&s.MaxKeptPorts, "claim-max-away-ports", 1000, "the most ports that one namespace's claims keep for pods that are away")
	flags.BoolVar(&s.Capacity, "capacity", false, "advertise each pool on each node as extended resources")
	flags.BoolVar(&s.Probes, "probes", true, "make probes and hooks on assigned ports work")
	flags.StringVar(&s.HelperImage, "helper-image", "localhost/hostport-agent:"+version.Version, "the image that probes assigned ports and renders files")
	flags.StringVar((*string)(&s.HelperPullPolicy), "helper-pull-policy", string(v1.PullIfNotPresent), "that image's imagePullPolicy")
	s.StaticPorts = Avoid
	flags.Var(&s.StaticPorts, "static-ports", "what to do about a static hostPort that another scheduler places: Avoid, Warn, Deny or Ignore")
}

// Set implements pflag.Value.
func (a *StaticPortAction) Set(value string) error {
	if actions := []StaticPortAction{Avoid, Warn, Deny, Ignore}; !slices.Contains(actions, StaticPortAction(value)) {
		return fmt.Errorf("must be one of %s", actions)
	}
	*a = StaticPortAction(value)
	return nil
}

func (a *StaticPortAction) String() string { return string(*a) }

// Type implements pflag.Value.
func (*StaticPortAction) Type() string { return "action" }
