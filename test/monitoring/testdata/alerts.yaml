# Tests for `promtool test rules`. Each alert fires in one and is silent in one.
#
# An instance is named after its role: leader, standby, controller or agent, perhaps with a suffix.
# TestPrometheus checks that the real process in that role exports each series
# given here, with the same labels. AxN is N+1 samples of A, and _ is a missing one.
rule_files: [../../../manifests/chart/files/alerts.yaml]
tests:

- name: the leader goes, and the standby never takes over
  interval: 1m
  input_series:
  - {series: 'hostports_waiting_pods{job="hostport-scheduler", instance="leader", profile="p", reason="pool_exhausted"}', values: 0x10 stale}
  - {series: 'leader_election_master_status{job="hostport-scheduler", instance="leader", name="l"}', values: 1x10 stale}
  - {series: 'leader_election_master_status{job="hostport-scheduler", instance="standby", name="l"}', values: 0x20}
  alert_rule_test:
  - {alertname: HostPortSchedulerHasNoLeader, eval_time: 15m}
  - alertname: HostPortSchedulerHasNoLeader
    eval_time: 16m
    exp_alerts: &no-leader
    - exp_labels: {severity: critical}
      exp_annotations: {summary: "No scheduler is leading, or it is not scraped. New pods get no host ports."}

- name: the leader holds the lease and never fills its caches, beside a healthy default scheduler
  interval: 1m
  input_series:
  - {series: 'leader_election_master_status{job="hostport-scheduler", instance="leader", name="l"}', values: 1x10}
  - {series: 'leader_election_master_status{job="kube-scheduler", instance="leader-stock", name="kube-scheduler"}', values: 1x10}
  alert_rule_test:
  - {alertname: HostPortSchedulerHasNoLeader, eval_time: 5m, exp_alerts: *no-leader}

- name: a replica with full caches does not hold the lease
  interval: 1m
  input_series:
  - {series: 'hostports_waiting_pods{job="hostport-scheduler", instance="leader-embedded", profile="p", reason="pool_exhausted"}', values: 0x10}
  - {series: 'leader_election_master_status{job="hostport-scheduler", instance="leader-embedded", name="l"}', values: 0x10}
  alert_rule_test:
  - {alertname: HostPortSchedulerHasNoLeader, eval_time: 5m, exp_alerts: *no-leader}

- name: one replica runs without leader election
  interval: 1m
  input_series:
  - {series: 'hostports_waiting_pods{job="hostport-scheduler", instance="leader", profile="p", reason="pool_exhausted"}', values: 0x10}
  alert_rule_test:
  - {alertname: HostPortSchedulerHasNoLeader, eval_time: 10m}

- name: nothing is scraped
  interval: 1m
  alert_rule_test:
  - {alertname: HostPortSchedulerHasNoLeader, eval_time: 5m, exp_alerts: *no-leader}

- name: the leaders find trouble at minute 20, while the standbys report zeros
  interval: 1m
  input_series:
  - {series: 'hostports_clashes{job="kube-system/hostport-controller", instance="controller-leader"}', values: 0x19 2x20}
  - {series: 'hostports_clashes{job="kube-system/hostport-controller", instance="controller-standby"}', values: 0x40}
  - {series: 'hostports_unreadable_records{job="kube-system/hostport-controller", instance="controller-leader"}', values: 0x19 1x20}
  - {series: 'hostports_unreadable_records{job="kube-system/hostport-controller", instance="controller-standby"}', values: 0x40}
  - {series: 'hostports_unassigned_pods{job="kube-system/hostport-controller", instance="controller-leader"}', values: 0x19 1x20}
  - {series: 'hostports_unassigned_pods{job="kube-system/hostport-controller", instance="controller-standby"}', values: 0x40}
  - {series: 'hostports_pool_summary_stale{job="kube-system/hostport-controller", instance="controller-leader"}', values: 0x9 1 0x8 1x20}
  - {series: 'hostports_pool_summary_stale{job="kube-system/hostport-controller", instance="controller-standby"}', values: 0x40}
  - {series: 'hostports_unsettled_binds{job="hostport-scheduler", instance="leader"}', values: 0x9 3 3 0x7 1x20}
  - {series: 'hostports_unsettled_binds{job="hostport-scheduler", instance="standby"}', values: 0x40}
  - {series: 'hostports_waiting_pods{job="hostport-scheduler", instance="leader", profile="p", reason="pool_exhausted"}', values: _ 0x18 3x20}
  - {series: 'hostports_waiting_pods{job="hostport-scheduler", instance="leader", profile="p", reason="namespace"}', values: _ 0x39}
  alert_rule_test:
  - {alertname: HostPortClash, eval_time: 20m}
  - alertname: HostPortClash
    eval_time: 21m
    exp_alerts:
    - exp_labels: {severity: critical}
      exp_annotations: {summary: Two pods on one node hold the same host port. The HostPortClash events name them.}
  - {alertname: HostPortPoolSummaryStale, eval_time: 21m}
  - alertname: HostPortPoolSummaryStale
    eval_time: 22m
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations: {summary: "The controller cannot write the summary of the pools, so admission may let a static port into a pool."}
  - {alertname: HostPortBindUnsettled, eval_time: 24m}
  - alertname: HostPortBindUnsettled
    eval_time: 25m
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations: {summary: "The scheduler cannot learn whether some binds succeeded, and holds their ports meanwhile."}
  - {alertname: HostPortsNotAssigned, eval_time: 24m}
  - alertname: HostPortsNotAssigned
    eval_time: 25m
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations: {summary: Some pods request host ports and were bound without them. The HostPortsNotAssigned events name them.}
  - {alertname: HostPortRecordUnreadable, eval_time: 34m}
  - alertname: HostPortRecordUnreadable
    eval_time: 35m
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations: {summary: Some pods have a record that this release cannot read. The HostPortRecordUnreadable events name them.}
  - {alertname: HostPortPodsWaiting, eval_time: 34m}
  - alertname: HostPortPodsWaiting
    eval_time: 35m
    exp_alerts:
    - exp_labels: {severity: warning, profile: p, reason: pool_exhausted}
      exp_annotations: {summary: 3 pods wait for host ports because of pool_exhausted.}

- name: a new leader has every bind refused, and no series of assignments
  interval: 1m
  input_series:
  - {series: 'hostports_rollbacks_total{job="hostport-scheduler", instance="leader-old", profile="p"}', values: 0x9 stale}
  - {series: 'hostports_assignments_total{job="hostport-scheduler", instance="leader-old", profile="p", pool="a"}', values: 0+60x9 stale}
  - {series: 'hostports_rollbacks_total{job="hostport-scheduler", instance="leader", profile="p"}', values: 0x9 6+6x30}
  - {series: 'hostports_rollbacks_total{job="hostport-scheduler", instance="standby", profile="p"}', values: _x10 0x30}
  alert_rule_test:
  - {alertname: HostPortBindsFailing, eval_time: 24m}
  - alertname: HostPortBindsFailing
    eval_time: 30m
    exp_alerts: &binds-failing
    - exp_labels: {severity: warning, profile: p}
      exp_annotations: {summary: p rolls back more than one reservation for every ten assignments.}

- name: one profile rolls back a fifth, one a twentieth, and one is idle
  interval: 1m
  input_series:
  - {series: 'hostports_rollbacks_total{job="hostport-scheduler", instance="leader", profile="p"}', values: 0+20x20}
  - {series: 'hostports_assignments_total{job="hostport-scheduler", instance="leader", profile="p", pool="a"}', values: 0+100x20}
  - {series: 'hostports_rollbacks_total{job="hostport-scheduler", instance="leader", profile="q"}', values: 0+5x20}
  - {series: 'hostports_assignments_total{job="hostport-scheduler", instance="leader", profile="q", pool="a"}', values: 0+100x20}
  - {series: 'hostports_assignments_total{job="hostport-scheduler", instance="leader", profile="q", pool="b"}', values: 0x20}
  - {series: 'hostports_rollbacks_total{job="hostport-scheduler", instance="leader", profile="idle"}', values: 0x20}
  alert_rule_test:
  - {alertname: HostPortBindsFailing, eval_time: 20m, exp_alerts: *binds-failing}

- name: the pools cannot be read, for each reason in turn
  interval: 1m
  input_series:
  - {series: 'hostports_pool_source_failing{job="hostport-scheduler", instance="leader", profile="p", reason="no_crd"}', values: _ 0x3 1x4 0x14}
  - {series: 'hostports_pool_source_failing{job="hostport-scheduler", instance="leader", profile="p", reason="forbidden"}', values: _ 0x8 1x4 0x9}
  - {series: 'hostports_pool_source_failing{job="hostport-scheduler", instance="leader", profile="p", reason="api_error"}', values: _ 0x13 1x4 0x4}
  alert_rule_test:
  - {alertname: HostPortPoolSourceFailing, eval_time: 6m}
  - alertname: HostPortPoolSourceFailing
    eval_time: 7m
    exp_alerts:
    - exp_labels: {severity: critical, profile: p, reason: no_crd}
      exp_annotations: {summary: "p cannot read its pools: the HostPortPool CRD is missing or being deleted, so pods with requests wait."}
  - alertname: HostPortPoolSourceFailing
    eval_time: 12m
    exp_alerts:
    - exp_labels: {severity: critical, profile: p, reason: forbidden}
      exp_annotations: {summary: "p cannot read its pools: it may not list HostPortPool objects, so pods with requests wait."}
  - alertname: HostPortPoolSourceFailing
    eval_time: 17m
    exp_alerts:
    - exp_labels: {severity: critical, profile: p, reason: api_error}
      exp_annotations: {summary: "p cannot read its pools: the API server returns errors, so it uses those that it last read, if any."}
  - {alertname: HostPortPoolSourceFailing, eval_time: 20m}

- name: a pool fills in one protocol, beside one that does not serve and so has no nodes
  interval: 1m
  input_series:
  - {series: 'hostports_pool_ready{job="kube-system/hostport-controller", instance="controller-leader", profile="p", pool="a"}', values: 1x45}
  - {series: 'hostports_pool_nodes{job="kube-system/hostport-controller", instance="controller-leader", profile="p", pool="a"}', values: 2x45}
  - {series: 'hostports_pool_capacity_ports{job="kube-system/hostport-controller", instance="controller-leader", profile="p", pool="a"}', values: 100x45}
  - {series: 'hostports_pool_used_ports{job="kube-system/hostport-controller", instance="controller-leader", profile="p", pool="a", protocol="TCP"}', values: 40x45}
  - {series: 'hostports_pool_used_ports{job="kube-system/hostport-controller", instance="controller-leader", profile="p", pool="a", protocol="UDP"}', values: 90x19 95x19 100x5}
  - {series: 'hostports_pool_exhausted_nodes{job="kube-system/hostport-controller", instance="controller-leader", profile="p", pool="a", protocol="TCP"}', values: 0x45}
  - {series: 'hostports_pool_exhausted_nodes{job="kube-system/hostport-controller", instance="controller-leader", profile="p", pool="a", protocol="UDP"}', values: 1x39 2x5}
  - {series: 'hostports_pool_ready{job="kube-system/hostport-controller", instance="controller-leader", profile="p", pool="b"}', values: _x10 0x35}
  - {series: 'hostports_pool_nodes{job="kube-system/hostport-controller", instance="controller-leader", profile="p", pool="b"}', values: _x10 0x35}
  - {series: 'hostports_pool_capacity_ports{job="kube-system/hostport-controller", instance="controller-leader", profile="p", pool="b"}', values: _x10 0x35}
  - {series: 'hostports_pool_used_ports{job="kube-system/hostport-controller", instance="controller-leader", profile="p", pool="b", protocol="UDP"}', values: _x10 0x35}
  - {series: 'hostports_pool_exhausted_nodes{job="kube-system/hostport-controller", instance="controller-leader", profile="p", pool="b", protocol="UDP"}', values: _x10 0x35}
  alert_rule_test:
  - {alertname: HostPortPoolNotReady, eval_time: 14m}
  - alertname: HostPortPoolNotReady
    eval_time: 15m
    exp_alerts:
    - exp_labels: {severity: warning, profile: p, pool: b}
      exp_annotations: {summary: "Pool b does not serve. `kubectl get hostportpools -o wide` says why."}
  - {alertname: HostPortPoolAlmostFull, eval_time: 34m}
  - alertname: HostPortPoolAlmostFull
    eval_time: 35m
    exp_alerts:
    - exp_labels: {severity: warning, profile: p, pool: a}
      exp_annotations: {summary: Pool a is 95% used.}
  - {alertname: HostPortPoolExhausted, eval_time: 44m}
  - alertname: HostPortPoolExhausted
    eval_time: 45m
    exp_alerts:
    - exp_labels: {severity: critical, profile: p, pool: a}
      exp_annotations: {summary: No node has a free port in pool a. Autoscalers see this only with capacity.enabled.}

- name: one agent fails once and recovers, and another keeps failing from minute 10
  interval: 1m
  input_series:
  - {series: 'hostports_agent_sync_errors_total{job="kube-system/hostport-agent", instance="agent-1", node="n1"}', values: 0x4 1x20}
  - {series: 'hostports_agent_sync_errors_total{job="kube-system/hostport-agent", instance="agent-2", node="n2"}', values: 0x9 12+12x15}
  alert_rule_test:
  - {alertname: HostPortAgentSyncFailing, eval_time: 19m}
  - alertname: HostPortAgentSyncFailing
    eval_time: 20m
    exp_alerts:
    - exp_labels: {severity: critical, job: kube-system/hostport-agent, instance: agent-2, node: n2}
      exp_annotations: {summary: The agent at agent-2 keeps failing to update its forwarding or to report its node's listeners.}

- name: an agent refuses two pods from minute 10
  interval: 1m
  input_series:
  - {series: 'hostports_agent_refused_pods{job="kube-system/hostport-agent", instance="agent", node="n1", reason="HostListens"}', values: _ 0x8 2x5}
  alert_rule_test:
  - {alertname: HostPortAgentRefusesPods, eval_time: 14m}
  - alertname: HostPortAgentRefusesPods
    eval_time: 15m
    exp_alerts:
    - exp_labels: {severity: warning, job: kube-system/hostport-agent, instance: agent, node: n1, reason: HostListens}
      exp_annotations: {summary: The agent at agent does not forward to 2 pods because of HostListens.}

- name: one agent restarts, one never answers, and so does a standby
  interval: 1m
  input_series:
  - {series: 'up{job="kube-system/hostport-agent", instance="agent-1", node="n1"}', values: 1x8 0 0 1x5}
  - {series: 'up{job="kube-system/hostport-agent", instance="agent-2", node="n2"}', values: 0x15}
  - {series: 'up{job="hostport-scheduler", instance="standby"}', values: 0x15}
  alert_rule_test:
  - {alertname: HostPortAgentDown, eval_time: 9m}
  - alertname: HostPortAgentDown
    eval_time: 10m
    exp_alerts:
    - exp_labels: {severity: warning, job: kube-system/hostport-agent, instance: agent-2, node: n2}
      exp_annotations: {summary: "The agent at agent-2 cannot be scraped, so its own alerts cannot fire."}

- name: one agent cannot write for 75 seconds from minute 1, and so reports 0 after the first 30
  interval: 15s
  input_series:
  - {series: 'hostports_agent_forwarding{job="kube-system/hostport-agent", instance="agent-1", node="n1"}', values: 1x5 0x2 1x8}
  - {series: 'hostports_agent_forwarding{job="kube-system/hostport-agent", instance="agent-2", node="n2"}', values: 1x17}
  alert_rule_test:
  - {alertname: HostPortAgentNotForwarding, eval_time: 1m}
  - alertname: HostPortAgentNotForwarding
    eval_time: 2m
    exp_alerts:
    - exp_labels: {severity: critical, job: kube-system/hostport-agent, instance: agent-1, node: n1}
      exp_annotations: {summary: The agent at agent-1 cannot forward. Its node takes no more pods that need it.}
  - {alertname: HostPortAgentNotForwarding, eval_time: 3m}

- name: from minute 10, agents are lost and the leader's writes fail
  interval: 1m
  input_series:
  - {series: 'hostports_lost_agents{job="kube-system/hostport-controller", instance="controller-leader"}', values: 0x9 2x10}
  - {series: 'hostports_lost_agents{job="kube-system/hostport-controller", instance="controller-standby"}', values: 0x20}
  - {series: 'hostports_agent_check_errors_total{job="kube-system/hostport-controller", instance="controller-leader"}', values: 0 1x8 2+1x10}
  - {series: 'hostports_agent_check_errors_total{job="kube-system/hostport-controller", instance="controller-standby"}', values: 0x20}
  alert_rule_test:
  - {alertname: HostPortAgentLost, eval_time: 11m}
  - alertname: HostPortAgentLost
    eval_time: 12m
    exp_alerts:
    - exp_labels: {severity: critical}
      exp_annotations: {summary: "2 nodes have lost their agent, so pods that need it are not Ready there. The HostPortAgentLost events name them."}
  - {alertname: HostPortAgentCheckFailing, eval_time: 19m}
  - alertname: HostPortAgentCheckFailing
    eval_time: 20m
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations: {summary: "The controller cannot write nodes or pods, so pods may stay Ready on a node that has lost its agent."}

- name: a controller leads beside a standby, its claims stall from minute 5 and its writes fail from minute 10, and at minute 25 it stops leading
  interval: 1m
  input_series:
  - {series: 'hostports_controller_working{job="kube-system/hostport-controller", instance="controller-1", loop="endpoints"}', values: 1x24 0x10}
  - {series: 'hostports_controller_working{job="kube-system/hostport-controller", instance="controller-1", loop="claims"}', values: 1x4 0x30}
  - {series: 'hostports_controller_working{job="kube-system/hostport-controller", instance="controller-2", loop="endpoints"}', values: 0x35}
  - {series: 'hostports_controller_working{job="kube-system/hostport-controller", instance="controller-2", loop="claims"}', values: 0x35}
  - {series: 'hostports_controller_sync_errors_total{job="kube-system/hostport-controller", instance="controller-1", loop="endpoints"}', values: 0 1x8 2+1x10}
  - {series: 'hostports_controller_queue_depth{job="kube-system/hostport-controller", instance="controller-1", loop="removals"}', values: 0 5000 0 5000 4000}
  - {series: 'hostports_controller_queue_depth{job="kube-system/hostport-controller", instance="controller-1", loop="endpoints"}', values: 5000x4}
  alert_rule_test:
  - {alertname: HostPortControllerBehind, eval_time: 2m}
  - alertname: HostPortControllerBehind
    eval_time: 4m
    exp_alerts:
    - exp_labels: {severity: critical, job: kube-system/hostport-controller, instance: controller-1, loop: removals}
      exp_annotations: {summary: "The controller is slow to withdraw endpoints, so Services still lead to pods that are not ready or have gone."}
  - {alertname: HostPortControllerLoopStalled, eval_time: 9m}
  - alertname: HostPortControllerLoopStalled
    eval_time: 10m
    exp_alerts:
    - exp_labels: {severity: warning, loop: claims}
      exp_annotations: {summary: "The controller's loop claims cannot fill its caches. A CRD or a right is missing."}
  - {alertname: HostPortControllerFailing, eval_time: 19m}
  - alertname: HostPortControllerFailing
    eval_time: 20m
    exp_alerts:
    - exp_labels: {severity: warning, loop: endpoints}
      exp_annotations: {summary: "The controller's loop endpoints keeps failing to read or write."}
  - {alertname: HostPortControllerDown, eval_time: 25m}
  - alertname: HostPortControllerDown
    eval_time: 26m
    exp_alerts:
    - exp_labels: {severity: critical}
      exp_annotations: {summary: "No controller leads, or it is not scraped. Services get no new endpoints, and nothing reports on pools or clashes."}
  - {alertname: HostPortControllerLoopStalled, eval_time: 33m}

- name: the scheduler fails to read the claims once, and then for good from minute 5
  interval: 1m
  input_series:
  - {series: 'hostports_read_failing{job="hostport-scheduler", instance="leader", resource="hostportclaims"}', values: 0 1 0x2 1x5}
  - {series: 'hostports_read_failing{job="hostport-scheduler", instance="leader", resource="endpointslices"}', values: 0x10}
  alert_rule_test:
  - {alertname: HostPortReadFailing, eval_time: 6m}
  - alertname: HostPortReadFailing
    eval_time: 7m
    exp_alerts:
    - exp_labels: {severity: critical, resource: hostportclaims}
      exp_annotations: {summary: "The scheduler cannot read hostportclaims, so pods with host ports may wait."}

- name: one replica has no certificate, and the other's has 30 days left at minute 10 and goes with its replica at minute 31
  interval: 1m
  input_series:
  - {series: 'hostports_controller_certificate_expiry_timestamp_seconds{job="kube-system/hostport-controller", instance="controller-1"}', values: 2592600x30 stale}
  - {series: 'hostports_controller_certificate_expiry_timestamp_seconds{job="kube-system/hostport-controller", instance="controller-2"}', values: 0x40}
  alert_rule_test:
  - {alertname: HostPortCertificateExpiring, eval_time: 25m}
  - alertname: HostPortCertificateExpiring
    eval_time: 26m
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations: {summary: "The webhook's certificate has less than 30 days left and has not been renewed. Once it expires, pods with requests cannot be created."}
  - {alertname: HostPortWebhookDown, eval_time: 31m}
  - alertname: HostPortWebhookDown
    eval_time: 32m
    exp_alerts: &webhook-down
    - exp_labels: {severity: critical}
      exp_annotations: {summary: "No controller serves the webhook with a valid certificate, or none is scraped. Pods with requests cannot be created."}

- name: the certificate expires at minute 5
  interval: 1m
  input_series:
  - {series: 'hostports_controller_certificate_expiry_timestamp_seconds{job="kube-system/hostport-controller", instance="controller"}', values: 300x10}
  alert_rule_test:
  - {alertname: HostPortWebhookDown, eval_time: 5m}
  - {alertname: HostPortWebhookDown, eval_time: 6m, exp_alerts: *webhook-down}
