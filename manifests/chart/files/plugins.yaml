multiPoint:
  enabled: [{name: HostPorts}]
  disabled: [{name: NodePorts}]
# In the place that NodePorts had, so that a full node is refused before the costlier filters run.
filter:
  enabled: [{name: NodeUnschedulable}, {name: NodeName}, {name: TaintToleration}, {name: NodeAffinity}, {name: HostPorts}]
# Listed again so that it comes before DefaultBinder.
bind:
  enabled: [{name: HostPorts}]
