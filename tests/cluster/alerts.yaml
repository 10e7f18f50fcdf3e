# For promtool. Each alert is quiet at the first time, and fires at the second.
rule_files: [../../charts/shorttail/files/alerts.yaml]
tests:
  # The leader changes in the middle of this one.
  - interval: 1m
    input_series:
      - series: 'shorttail_sla_state{resource_namespace="ns",resource="chat",state="Breached",pod="a"}'
        values: 1 1 1 stale
      - series: 'shorttail_sla_state{resource_namespace="ns",resource="chat",state="Breached",pod="b"}'
        values: _ _ _ 1x9
    alert_rule_test:
      - {eval_time: 4m, alertname: ShorttailBreached}
      - eval_time: 6m
        alertname: ShorttailBreached
        exp_alerts:
          - exp_labels: {resource: chat, resource_namespace: ns, severity: critical}
            exp_annotations: {summary: "ns/chat misses its SLA"}
  - interval: 1m
    input_series:
      - series: 'shorttail_objective_burn_rate{resource_namespace="ns",resource="chat",objective="p95"}'
        values: 1x60 4x60
    alert_rule_test:
      - {eval_time: 85m, alertname: ShorttailBudgetBurning}
      - eval_time: 110m
        alertname: ShorttailBudgetBurning
        exp_alerts:
          - exp_labels: {objective: p95, resource: chat, resource_namespace: ns, severity: warning}
            exp_annotations: {summary: "ns/chat spends its error budget over twice as fast as it may"}
  - interval: 1m
    input_series:
      - series: 'shorttail_condition{resource_namespace="ns",resource="chat",type="MetricsAvailable",reason="NotScraped"}'
        values: 1x20 0x20
    alert_rule_test:
      - {eval_time: 25m, alertname: ShorttailBlind}
      - eval_time: 35m
        alertname: ShorttailBlind
        exp_alerts:
          - exp_labels: {resource: chat, resource_namespace: ns, severity: warning}
            exp_annotations: {summary: "ns/chat has no metrics to act on"}
  - interval: 1m
    input_series:
      - series: 'shorttail_sla_state{resource_namespace="ns",resource="chat",state="Stalled"}'
        values: 1x9
    alert_rule_test:
      - {eval_time: 1m, alertname: ShorttailStalled}
      - eval_time: 3m
        alertname: ShorttailStalled
        exp_alerts:
          - exp_labels: {resource: chat, resource_namespace: ns, severity: critical}
            exp_annotations: {summary: "ns/chat has a pod that makes no progress"}
  - interval: 1m
    input_series:
      - series: 'shorttail_condition{resource_namespace="ns",resource="chat",type="CapacityAvailable",reason="GPUUnavailable"}'
        values: 0x30
    alert_rule_test:
      - {eval_time: 14m, alertname: ShorttailNoGPUs}
      - eval_time: 16m
        alertname: ShorttailNoGPUs
        exp_alerts:
          - exp_labels: {resource: chat, resource_namespace: ns, severity: warning}
            exp_annotations: {summary: "ns/chat cannot get GPUs"}
  - interval: 1m
    input_series:
      - series: 'shorttail_fallback_seconds{resource_namespace="ns",resource="chat"}'
        values: 0+60x40
    alert_rule_test:
      - {eval_time: 29m, alertname: ShorttailLongOnFallback}
      - eval_time: 32m
        alertname: ShorttailLongOnFallback
        exp_alerts:
          - exp_labels: {resource: chat, resource_namespace: ns, severity: warning}
            exp_annotations: {summary: "ns/chat has used its fallback for over 30 minutes"}
  - interval: 1m
    input_series:
      - series: 'shorttail_condition{resource_namespace="ns",resource="chat",type="CapacityAvailable",reason="PrewarmLate"}'
        values: 0x9
    alert_rule_test:
      - {eval_time: 1m, alertname: ShorttailPrewarmLate}
      - eval_time: 3m
        alertname: ShorttailPrewarmLate
        exp_alerts:
          - exp_labels: {resource: chat, resource_namespace: ns, severity: warning}
            exp_annotations: {summary: "ns/chat opened a window without its replicas"}
  - interval: 1m
    input_series:
      - series: 'shorttail_condition{resource_namespace="ns",resource="chat",type="CopiesFresh",reason="LagUnknown"}'
        values: 0x30
    alert_rule_test:
      - {eval_time: 9m, alertname: ShorttailIndexStale}
      - eval_time: 11m
        alertname: ShorttailIndexStale
        exp_alerts:
          - exp_labels: {resource: chat, resource_namespace: ns, severity: warning}
            exp_annotations: {summary: "ns/chat has a copy that is not read"}
  - interval: 1m
    input_series:
      - series: 'shorttail_leader{pod="a"}'
        values: 1x40
      - series: 'shorttail_leader{pod="b"}'
        values: 0x40
      - series: 'shorttail_passes_total{pod="a"}'
        values: 0+6x20 120x20
      - series: 'shorttail_passes_total{pod="b"}'
        values: 0x40
    alert_rule_test:
      - {eval_time: 20m, alertname: ShorttailNotReconciling}
      - eval_time: 30m
        alertname: ShorttailNotReconciling
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "Shorttail is not reconciling. Serving goes on, and nothing scales or moves"}
  - interval: 1m
    input_series:
      - series: 'shorttail_leader{pod="a"}'
        values: 1x10 stale
    alert_rule_test:
      - {eval_time: 10m, alertname: ShorttailNotReconciling}
      - eval_time: 17m
        alertname: ShorttailNotReconciling
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "Shorttail is not reconciling. Serving goes on, and nothing scales or moves"}
  - interval: 1m
    input_series:
      - series: 'shorttail_condition{resource_namespace="ns",resource="chat",type="PodsHealthy",reason="SlowPod"}'
        values: 0x30
    alert_rule_test:
      - {eval_time: 14m, alertname: ShorttailBadPod}
      - eval_time: 16m
        alertname: ShorttailBadPod
        exp_alerts:
          - exp_labels: {resource: chat, resource_namespace: ns, severity: warning}
            exp_annotations: {summary: "ns/chat has a pod that does far worse than the others"}
  - interval: 1m
    input_series:
      - series: 'shorttail_condition{resource_namespace="ns",resource="chat",type="PodsHealthy",reason="BadNode"}'
        values: 0x30
    alert_rule_test:
      - {eval_time: 1m, alertname: ShorttailBadNode}
      - eval_time: 3m
        alertname: ShorttailBadNode
        exp_alerts:
          - exp_labels: {resource: chat, resource_namespace: ns, severity: warning}
            exp_annotations: {summary: "ns/chat has had two bad pods on one node"}
  - interval: 1m
    input_series:
      - series: 'shorttail_condition{resource_namespace="ns",resource="chat",type="RevisionHealthy",reason="BadRevision"}'
        values: 0x30
    alert_rule_test:
      - {eval_time: 1m, alertname: ShorttailBadRevision}
      - eval_time: 3m
        alertname: ShorttailBadRevision
        exp_alerts:
          - exp_labels: {resource: chat, resource_namespace: ns, severity: warning}
            exp_annotations: {summary: "ns/chat has a breach that began with a rollout"}
  - interval: 1m
    input_series:
      - series: 'shorttail_condition{resource_namespace="ns",resource="chat",type="Ready",reason="RolledBack"}'
        values: 0x30
    alert_rule_test:
      - {eval_time: 1m, alertname: ShorttailRolledBack}
      - eval_time: 3m
        alertname: ShorttailRolledBack
        exp_alerts:
          - exp_labels: {resource: chat, resource_namespace: ns, severity: warning}
            exp_annotations: {summary: "ns/chat does not run the revision that its spec asks for"}
  - interval: 1m
    input_series:
      - series: 'shorttail_condition{resource_namespace="ns",resource="chat",type="RevisionHealthy",reason="Trying"}'
        values: 0x130
    alert_rule_test:
      - {eval_time: 119m, alertname: ShorttailTrialUnfinished}
      - eval_time: 121m
        alertname: ShorttailTrialUnfinished
        exp_alerts:
          - exp_labels: {resource: chat, resource_namespace: ns, severity: warning}
            exp_annotations: {summary: "ns/chat has been trying a revision for two hours"}
  - interval: 1m
    input_series:
      - series: 'shorttail_condition{resource_namespace="ns",resource="chat",kind="AIDeployment",type="CapacityAvailable",reason="GaveWay"}'
        values: 0x30
      - series: 'shorttail_condition{resource_namespace="ns",resource="h100",kind="GPUBudget",type="DemandMet",reason="ShortOfGPUs"}'
        values: 0x30
      - series: 'shorttail_condition{resource_namespace="ns",resource="h100",kind="GPUBudget",type="MinimumsFit",reason="MinimumsDoNotFit"}'
        values: 0x30
    alert_rule_test:
      - {eval_time: 14m, alertname: ShorttailShortOfGPUs}
      - eval_time: 16m
        alertname: ShorttailShortOfGPUs
        exp_alerts:
          - exp_labels: {resource: chat, resource_namespace: ns, severity: warning}
            exp_annotations: {summary: "ns/chat gets too few GPUs from its GPUBudget"}
      - eval_time: 16m
        alertname: ShorttailGPUBudgetWrong
        exp_alerts:
          - exp_labels: {resource: h100, resource_namespace: ns, severity: warning}
            exp_annotations: {summary: "GPUBudget ns/h100 has a wrong member, or is too small for the minimums"}
