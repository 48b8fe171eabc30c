# Each workload runs at the same time as its stock twin, in a process of its own, so that
# a change in the machine's speed affects both alike. Three would share two cores unevenly.
#
# Basic:      an empty cluster.
# Portless:   the same, and no pod wants a port under our profile either.
# Annotated:  the same, and the stock scheduler gets pods with a request too, which it ignores.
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
  # Keeps the load up, or the slower twin would have the machine to itself at the end.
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

- name: PortlessStock
  workloadTemplate: *template
  labels: [performance]
  workloads: *basic
- name: PortlessOurs
  schedulerConfigPath: profile.yaml
  workloadTemplate: *template
  labels: [performance]
  workloads: *basic

- name: AnnotatedStock
  workloadTemplate: *template
  labels: [performance]
  workloads: &annotated
  - {name: "500", params: {nodes: 500, before: 200, measured: 3000, request: udp}}
- name: AnnotatedDynamic
  schedulerConfigPath: profile.yaml
  workloadTemplate: *template
  labels: [performance]
  workloads: *annotated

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
