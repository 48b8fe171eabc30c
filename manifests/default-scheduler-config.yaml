# For a scheduler that takes the place of the cluster's own kube-scheduler.
# See "Replacing the default scheduler" in docs/install.md.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection:
  qps: 500
  burst: 1000
profiles:
- schedulerName: default-scheduler
  plugins:
    multiPoint:
      enabled: [{name: HostPorts}]
      disabled: [{name: NodePorts}]
    # In the place that NodePorts had, so that a full node is refused before the costlier filters run.
    filter:
      enabled: [{name: NodeUnschedulable}, {name: NodeName}, {name: TaintToleration}, {name: NodeAffinity}, {name: HostPorts}]
    # Listed again so that it comes before DefaultBinder.
    bind:
      enabled: [{name: HostPorts}]
  pluginConfig:
  - name: HostPorts
    args:
      poolSource: API
      # The chart's namespace. Leave this out if you run no node agent.
      agentNamespace: kube-system
