package command

import (
	"errors"
	"slices"

	v1 "k8s.io/api/core/v1"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/klog/v2"
	configv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/kubernetes/pkg/features"
	schedulerconfig "k8s.io/kubernetes/pkg/scheduler/apis/config"
)

// defaultLease is the lease of the cluster's own scheduler, and of any configuration that names none.
const defaultLease = configv1.SchedulerDefaultLockObjectNamespace + "/" + configv1.SchedulerDefaultLockObjectName

// checkLease warns if the lease does not suit the profiles, and refuses coordinated leader election.
func checkLease(logger klog.Logger, config *schedulerconfig.KubeSchedulerConfiguration) error {
	if !config.LeaderElection.LeaderElect {
		return nil
	}
	if utilfeature.DefaultFeatureGate.Enabled(features.CoordinatedLeaderElection) {
		// app.Run would stand for the default lease whichever is configured. And the API server would
		// hand out the lease, so the takeover could not tell when the previous leader had stopped.
		return errors.New("this scheduler does not support coordinated leader election: pass --feature-gates=CoordinatedLeaderElection=false")
	}
	lease := config.LeaderElection.ResourceNamespace + "/" + config.LeaderElection.ResourceName
	servesDefault := slices.ContainsFunc(config.Profiles, func(p schedulerconfig.KubeSchedulerProfile) bool {
		return p.SchedulerName == v1.DefaultSchedulerName
	})
	switch {
	case lease == defaultLease && !servesDefault:
		logger.Info("Warning: this scheduler uses the default scheduler's lease and has no default-scheduler profile. "+
			"Only one of the two can lead, and the other's pods stay Pending: set leaderElection.resourceName to a name of its own", "lease", lease)
	case lease != defaultLease && servesDefault:
		logger.Info("Warning: this scheduler has a default-scheduler profile and does not use the default scheduler's lease. "+
			"If both run, both bind the same pods, and the other gives them no ports: stop it, or set leaderElection.resourceName to kube-scheduler", "lease", lease)
	}
	return nil
}
