# HostPorts with Coscheduling: a gang gets its nodes and ports together, or holds none.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
leaderElection:
  resourceName: hostport-scheduler
  resourceNamespace: kube-system
profiles:
- schedulerName: hostport-scheduler
  plugins:
    multiPoint:
      enabled: [{name: HostPorts}, {name: Coscheduling}]
      disabled: [{name: NodePorts}]
    queueSort:
      enabled: [{name: Coscheduling}]
      disabled: [{name: "*"}]
    filter:
      enabled: [{name: NodeUnschedulable}, {name: NodeName}, {name: TaintToleration}, {name: NodeAffinity}, {name: HostPorts}]
    bind:
      enabled: [{name: HostPorts}]
  pluginConfig:
  - name: HostPorts
    args:
      pools:
      - {name: default, ports: "20000-29999"}
  - name: Coscheduling
    args:
      permitWaitingTimeSeconds: 60
