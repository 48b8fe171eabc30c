# The schedulerName that pods use.
schedulerName: hostport-scheduler

# API takes pools from HostPortPool objects. Config takes them from "pools".
poolSource: API
# Under API, the ports of the HostPortPool "default", which the controller creates once. After that,
# change or delete the object. Empty means no such pool.
defaultPool: "20000-29999"
# For example: [{name: default, ports: "20000-29999"}]
pools: []
# How long a freed port is chosen only when nothing else fits.
reuseDelay: 60s
# The types of node address that pods are told, best first.
addressPreference: [ExternalIP, ExternalDNS, InternalIP, InternalDNS, Hostname]
# The API server's --service-node-port-range, which no pool may overlap.
nodePortRange: "30000-32767"

# The version that the API server serves, such as "1.35", for a server that emulates an older
# one. It pins the scheduler, which otherwise follows the API server.
kubernetesVersion: ""

# Where both images are, as given to "make push REGISTRY=...".
registry: localhost
imagePullSecrets: []

scheduler:
  # false leaves out the Deployment, for a scheduler that you run yourself.
  enabled: true
  # The user that such a scheduler authenticates as.
  externalUser: system:kube-scheduler
  # The name of the scheduler's Lease in kube-system.
  lease: hostport-scheduler
  image:
    # The image is REGISTRY/NAME, unless repository is set.
    name: hostport-scheduler
    repository: ""
    # The default is the chart's version.
    tag: ""
    pullPolicy: IfNotPresent
  replicas: 2
  # Requests a second to the API server. A bind is one request.
  qps: 500
  burst: 1000
  logLevel: 2
  extraArgs: []
  # More entries for the profile's pluginConfig, such as NodeResourcesFit.
  extraPluginConfig: []
  # Memory grows with the cluster, so there is no limit by default.
  resources:
    requests: {cpu: 100m, memory: 256Mi}
  priorityClassName: system-cluster-critical
  nodeSelector: {kubernetes.io/os: linux}
  tolerations:
  - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
  # The default spreads the replicas over nodes where it can.
  affinity: {}
  podAnnotations: {}
  podLabels: {}

# The controller serves the admission webhook, publishes assigned ports in Services, and
# keeps claims, pools and capacity. It runs from the scheduler's image.
controller:
  replicas: 2
  # For a cluster whose API server cannot reach pods, such as EKS with an overlay network.
  hostNetwork: false
  # The default is 10250, or on the host network 9783.
  webhookPort: null
  logLevel: 2
  resources:
    requests: {cpu: 20m, memory: 64Mi}
  priorityClassName: system-cluster-critical
  nodeSelector: {kubernetes.io/os: linux}
  tolerations:
  - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}

# The option keep, which brings a pod back to its node and its numbers.
claims:
  # Turning it off deletes every claim.
  enabled: true
  # How long a pod waits for the node of its claim, before it takes another.
  nodeWait: 10m
  # How long a claim lasts once its pod is away.
  ttl: 1h
  # The most ports that one namespace's claims keep for pods that are away.
  maxAwayPorts: 1000

probes:
  # Turn a probe or hook on an assigned port into an exec of a small helper. Without it, such a pod is refused.
  # The helper comes from agent.image, which every tenant's pods must be able to pull.
  enabled: true

capacity:
  # Count ports as extended resources, for quotas and autoscalers. Needs Kubernetes 1.36.
  enabled: false

policies:
  # Refuse requests that cannot work, bad pools, and forged or changed annotations. Warn of likely mistakes.
  validate: true
  # Add schedulerName, the HOSTPORT_ variables and the readiness gate, and carry out
  # the options replaces, env and file.
  mutate: true
  # Refuse the binds of a scheduler that has lost its lease.
  fencing: true
  staticPorts:
    # What to do about a hostPort on a pod that bypasses this scheduler. Avoid keeps the pod off the
    # nodes where that port is assigned. Warn and Deny apply to every such port inside a pool. Ignore does nothing.
    # Under Avoid and Deny, the scheduler stops a pod that reaches such a node all the same.
    action: Avoid

monitoring:
  # A ServiceMonitor, PodMonitors and a PrometheusRule, for the Prometheus Operator.
  serviceMonitor: false
  rules: false
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard: false
  # Labels by which your Prometheus selects those objects.
  labels: {}
  # Service accounts that may read the scheduler's metrics: [{namespace: monitoring, name: prometheus}]
  readers: []

agent:
  # Forward assigned ports to pods on the pod network. The agent then runs as root, with NET_ADMIN.
  enabled: false
  # Without forwarding, still run the agent on every node, with no capability. It reports
  # the ports on which host processes listen, so that the scheduler does not assign them.
  reportListeners: true
  # How a forwarded packet reaches its pod. "direct" keeps the client's address, and "masquerade" replaces it by the node's.
  # "auto" masquerades only where the network plugin sends replies past netfilter, as Cilium's BPF host routing does.
  mode: auto
  # Make the DaemonSet remove the agent's rules, labels and annotations from every node instead.
  # Turning agent.enabled off removes the rules without this, and so does uninstalling.
  cleanup: false
  image:
    # The image is REGISTRY/NAME, unless repository is set.
    name: hostport-agent
    repository: ""
    # The default is the chart's version.
    tag: ""
    pullPolicy: IfNotPresent
  # The cluster's pod networks, to which symmetric ports send unchanged. The default is the nodes' podCIDRs.
  podCIDRs: []
  # Metrics and health checks, over plain HTTP on the node's address.
  port: 9781
  logLevel: 2
  resources:
    requests: {cpu: 10m, memory: 64Mi}
  priorityClassName: system-node-critical
  nodeSelector: {kubernetes.io/os: linux}
  tolerations:
  - {operator: Exists}
