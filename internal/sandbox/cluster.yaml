# Where the chart keeps it, so that "kubectl hostports" finds it.
apiVersion: v1
kind: ConfigMap
metadata:
  name: hostport-scheduler
  namespace: kube-system
data:
  config.yaml: |
    apiVersion: kubescheduler.config.k8s.io/v1
    kind: KubeSchedulerConfiguration
    # It holds the chart's lease, so that "kubectl hostports explain" finds a leader. A busy laptop must not cost it that.
    leaderElection: {resourceName: hostport-scheduler, leaseDuration: 24h, renewDeadline: 23h}
    clientConnection: {qps: 500, burst: 1000}
    profiles:
    - schedulerName: hostport-scheduler
      plugins: &plugins
        multiPoint:
          enabled: [{name: HostPorts}]
          disabled: [{name: NodePorts}]
        # In the place that NodePorts had, so that a full node is refused before the costlier filters run.
        filter:
          enabled: [{name: NodeUnschedulable}, {name: NodeName}, {name: TaintToleration}, {name: NodeAffinity}, {name: HostPorts}]
        # Listed again so that it comes before DefaultBinder.
        bind:
          enabled: [{name: HostPorts}]
      pluginConfig: &pluginConfig
      - {name: HostPorts, args: {poolSource: API}}
    # There is no other scheduler here.
    - schedulerName: default-scheduler
      plugins: *plugins
      pluginConfig: *pluginConfig
---
# Where the controller notes that it has created the default pool.
apiVersion: v1
kind: ConfigMap
metadata:
  name: hostport-controller
  namespace: kube-system
---
# A lease as a stopped leader leaves it, which the scheduler takes at once.
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: hostport-scheduler
  namespace: kube-system
spec: {holderIdentity: "", leaseDurationSeconds: 1, acquireTime: "2000-01-01T00:00:00.000000Z", renewTime: "2000-01-01T00:00:00.000000Z"}
---
# The addresses are reserved for documentation. The forwarding label is the agent's on a real node.
apiVersion: v1
kind: Node
metadata:
  name: worker-1
  labels: {kubernetes.io/hostname: worker-1, kubernetes.io/os: linux, hostports.dev/forwarding: "true"}
status:
  capacity: {cpu: "16", memory: 64Gi, pods: "250"}
  conditions: [{type: Ready, status: "True"}]
  addresses:
  - {type: ExternalIP, address: 203.0.113.1}
  - {type: InternalIP, address: 192.0.2.1}
---
apiVersion: v1
kind: Node
metadata:
  name: worker-2
  labels: {kubernetes.io/hostname: worker-2, kubernetes.io/os: linux, hostports.dev/forwarding: "true"}
status:
  capacity: {cpu: "16", memory: 64Gi, pods: "250"}
  conditions: [{type: Ready, status: "True"}]
  addresses:
  - {type: ExternalIP, address: 203.0.113.2}
  - {type: InternalIP, address: 192.0.2.2}
---
apiVersion: v1
kind: Node
metadata:
  name: media-1
  labels: {kubernetes.io/hostname: media-1, kubernetes.io/os: linux, hostports.dev/forwarding: "true", role: media}
status:
  capacity: {cpu: "16", memory: 64Gi, pods: "250"}
  conditions: [{type: Ready, status: "True"}]
  addresses:
  - {type: ExternalIP, address: 203.0.113.3}
  - {type: ExternalIP, address: "2001:db8::3"}
  - {type: InternalIP, address: 192.0.2.3}
