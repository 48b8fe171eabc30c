# The variants of a workload (Stock, Dynamic, Portless) run at the same time, each in
# its own process, so that a change in the machine's speed affects them alike.
#
# Basic:      an empty cluster.
# NearlyFull: the one port that pods want is taken on node after node, until it is on all.
# Preemption: it is taken on every node, and each pod evicts its holder.
- name: BasicStock
  workloadTemplate: &template
  - {opcode: createNodes, countParam: $nodes, nodeTemplatePath: node.yaml}
  - opcode: createPods
    countParam: $before
    podTemplatePath: pod.yaml
    templateParams: {request: $request|"", static: $static|0}
  - opcode: createPods
    countParam: $measured
    podTemplatePath: pod.yaml
    templateParams: {request: $request|"", static: $static|0, priority: $priority|0}
    collectMetrics: true
  # Keeps the load up, or a slower variant would have the machine to itself at the end.
  - {opcode: createPods, count: 1000, podTemplatePath: pod.yaml}
  labels: [performance]
  workloads: &basic
  - {name: "500", params: {nodes: 500, before: 200, measured: 3000}}
  - {name: "5000", params: {nodes: 5000, before: 200, measured: 3000}}
- name: BasicDynamic
  schedulerConfigPath: profile.yaml
  workloadTemplate: *template
  labels: [performance]
  workloads:
  - {name: "500", params: {nodes: 500, before: 200, measured: 3000, request: udp}}
  - {name: "5000", params: {nodes: 5000, before: 200, measured: 3000, request: udp}}
- name: BasicPortless
  schedulerConfigPath: profile.yaml
  workloadTemplate: *template
  labels: [performance]
  workloads: *basic

- name: NearlyFullStock
  workloadTemplate: *template
  labels: [performance]
  workloads:
  - {name: "500", params: {nodes: 500, before: 100, measured: 400, static: 7000}}
  - {name: "5000", params: {nodes: 5000, before: 4000, measured: 1000, static: 7000}}
- name: NearlyFullDynamic
  schedulerConfigPath: profile.yaml
  workloadTemplate: *template
  labels: [performance]
  workloads:
  - {name: "500", params: {nodes: 500, before: 100, measured: 400, request: "udp,pool=one"}}
  - {name: "5000", params: {nodes: 5000, before: 4000, measured: 1000, request: "udp,pool=one"}}

- name: PreemptionStock
  workloadTemplate: *template
  labels: [performance]
  workloads:
  - {name: "500", params: {nodes: 500, before: 500, measured: 500, static: 7000, priority: 10}}
  - {name: "5000", params: {nodes: 5000, before: 5000, measured: 500, static: 7000, priority: 10}}
- name: PreemptionDynamic
  schedulerConfigPath: profile.yaml
  workloadTemplate: *template
  labels: [performance]
  workloads:
  - {name: "500", params: {nodes: 500, before: 500, measured: 500, request: "udp,pool=one", priority: 10}}
  - {name: "5000", params: {nodes: 5000, before: 5000, measured: 500, request: "udp,pool=one", priority: 10}}
