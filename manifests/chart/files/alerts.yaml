# Prometheus alerting rules. docs/monitoring.md says what to do about each.
groups:
- name: hostport-scheduler
  rules:
  - alert: HostPortSchedulerHasNoLeader
    # A process exports hostports_waiting_pods once its caches are full. A standby does
    # not fill them, unless it is an embedder's own command without delayCacheUntilActive.
    expr: absent(hostports_waiting_pods unless on (job, instance) leader_election_master_status == 0)
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: No scheduler is leading, or it is not scraped. New pods get no host ports.
  - alert: HostPortBindUnsettled
    expr: max(hostports_unsettled_binds) > 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: The scheduler cannot learn whether some binds succeeded, and holds their ports meanwhile.
  - alert: HostPortBindsFailing
    # With "unless", this also fires while the assignments have no series.
    expr: >-
      sum by (profile) (rate(hostports_rollbacks_total[5m])) > 0
      unless sum by (profile) (rate(hostports_rollbacks_total[5m])) <= 0.1 * sum by (profile) (rate(hostports_assignments_total[5m]))
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: "{{ $labels.profile }} rolls back more than one reservation for every ten assignments."
  - alert: HostPortPoolSourceFailing
    expr: max by (profile, reason) (hostports_pool_source_failing) > 0
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: >-
        {{ $labels.profile }} cannot read its pools:
        {{ if eq $labels.reason "no_crd" }}the HostPortPool CRD is missing or being deleted, so pods with requests wait.
        {{- else if eq $labels.reason "forbidden" }}it may not list HostPortPool objects, so pods with requests wait.
        {{- else }}the API server returns errors, so it uses those that it last read, if any.{{ end }}
  - alert: HostPortReadFailing
    expr: max by (resource) (hostports_read_failing) > 0
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: "The scheduler cannot read {{ $labels.resource }}, so pods with host ports may wait."
  - alert: HostPortPodsWaiting
    expr: max by (profile, reason) (hostports_waiting_pods) > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: "{{ $value }} pods wait for host ports because of {{ $labels.reason }}."
- name: hostport-controller
  rules:
  - alert: HostPortWebhookDown
    # Every replica exports this, and it is 0 in one that has no certificate yet.
    expr: absent(hostports_controller_certificate_expiry_timestamp_seconds > time())
    for: 1m
    labels: {severity: critical}
    annotations:
      summary: No controller serves the webhook with a valid certificate, or none is scraped. Pods with requests cannot be created.
  - alert: HostPortCertificateExpiring
    # The controller renews it four months early.
    expr: min(hostports_controller_certificate_expiry_timestamp_seconds > 0) - time() < 30 * 86400
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: The webhook's certificate has less than 30 days left and has not been renewed. Once it expires, pods with requests cannot be created.
  - alert: HostPortControllerDown
    expr: absent(hostports_controller_working{loop="endpoints"} == 1)
    for: 1m
    labels: {severity: critical}
    annotations:
      summary: No controller leads, or it is not scraped. Services get no new endpoints, and nothing reports on pools or clashes.
  - alert: HostPortControllerLoopStalled
    expr: max by (loop) (hostports_controller_working) == 0 and on () max(hostports_controller_working) == 1
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: "The controller's loop {{ $labels.loop }} cannot fill its caches. A CRD or a right is missing."
  - alert: HostPortControllerFailing
    expr: sum by (loop) (rate(hostports_controller_sync_errors_total[5m])) > 0
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: "The controller's loop {{ $labels.loop }} keeps failing to read or write."
  - alert: HostPortControllerBehind
    expr: hostports_controller_queue_depth{loop="removals"} > 100
    for: 1m
    labels: {severity: critical}
    annotations:
      summary: The controller is slow to withdraw endpoints, so Services still lead to pods that are not ready or have gone.
  - alert: HostPortClash
    expr: max(hostports_clashes) > 0
    for: 1m
    labels: {severity: critical}
    annotations:
      summary: Two pods on one node hold the same host port. The HostPortClash events name them.
  - alert: HostPortRecordUnreadable
    expr: max(hostports_unreadable_records) > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: Some pods have a record that this release cannot read. The HostPortRecordUnreadable events name them.
  - alert: HostPortsNotAssigned
    expr: max(hostports_unassigned_pods) > 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: Some pods request host ports and were bound without them. The HostPortsNotAssigned events name them.
  - alert: HostPortPoolSummaryStale
    expr: max(hostports_pool_summary_stale) > 0
    for: 2m
    labels: {severity: warning}
    annotations:
      summary: The controller cannot write the summary of the pools, so admission may let a static port into a pool.
  - alert: HostPortPoolNotReady
    expr: min by (profile, pool) (hostports_pool_ready) == 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: "Pool {{ $labels.pool }} does not serve. `kubectl get hostportpools -o wide` says why."
  - alert: HostPortPoolAlmostFull
    expr: max by (profile, pool) (hostports_pool_used_ports) / (max by (profile, pool) (hostports_pool_capacity_ports) > 0) > 0.9
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: "Pool {{ $labels.pool }} is {{ $value | humanizePercentage }} used."
  - alert: HostPortPoolExhausted
    expr: max by (profile, pool) (hostports_pool_exhausted_nodes) >= (max by (profile, pool) (hostports_pool_nodes) > 0)
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: "No node has a free port in pool {{ $labels.pool }}. Autoscalers see this only with capacity.enabled."
- name: hostport-agent
  rules:
  - alert: HostPortAgentNotForwarding
    # The agent has already failed for 30 seconds when this drops to 0.
    expr: hostports_agent_forwarding == 0
    labels: {severity: critical}
    annotations:
      summary: "The agent at {{ $labels.instance }} cannot forward. Its node takes no more pods that need it."
  - alert: HostPortAgentLost
    expr: max(hostports_lost_agents) > 0
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: "{{ $value }} nodes have lost their agent, so pods that need it are not Ready there. The HostPortAgentLost events name them."
  - alert: HostPortAgentCheckFailing
    expr: sum(rate(hostports_agent_check_errors_total[5m])) > 0
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: The controller cannot write nodes or pods, so pods may stay Ready on a node that has lost its agent.
  - alert: HostPortAgentSyncFailing
    expr: rate(hostports_agent_sync_errors_total[5m]) > 0
    for: 10m
    labels: {severity: critical}
    annotations:
      summary: "The agent at {{ $labels.instance }} keeps failing to update its forwarding or to report its node's listeners."
  - alert: HostPortAgentRefusesPods
    expr: hostports_agent_refused_pods > 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: "The agent at {{ $labels.instance }} does not forward to {{ $value }} pods because of {{ $labels.reason }}."
  - alert: HostPortAgentDown
    # The Prometheus Operator names the job NAMESPACE/hostport-agent.
    expr: up{job=~"(.*/)?hostport-agent"} == 0
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: "The agent at {{ $labels.instance }} cannot be scraped, so its own alerts cannot fire."
