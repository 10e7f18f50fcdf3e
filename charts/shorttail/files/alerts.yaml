# Each drops the operator's pod from its labels, so that a failover does not restart its timer.
groups:
  - name: shorttail
    rules:
      - alert: ShorttailBreached
        expr: >-
          max by (cluster, resource_namespace, resource)
          (last_over_time(shorttail_sla_state{state="Breached"}[1m]))
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.resource_namespace }}/{{ $labels.resource }} misses its SLA"
      - alert: ShorttailBudgetBurning
        expr: >-
          max by (cluster, resource_namespace, resource, objective)
          (avg_over_time(shorttail_objective_burn_rate[1h])) > 2
          and max by (cluster, resource_namespace, resource, objective)
          (avg_over_time(shorttail_objective_burn_rate[5m])) > 2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.resource_namespace }}/{{ $labels.resource }} spends its error budget over twice as fast as it may"
      - alert: ShorttailBlind
        expr: >-
          max by (cluster, resource_namespace, resource)
          (last_over_time(shorttail_condition{type="MetricsAvailable"}[1m]) == 0)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.resource_namespace }}/{{ $labels.resource }} has no metrics to act on"
      - alert: ShorttailStalled
        expr: >-
          max by (cluster, resource_namespace, resource)
          (last_over_time(shorttail_sla_state{state="Stalled"}[1m]))
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.resource_namespace }}/{{ $labels.resource }} has a pod that makes no progress"
      - alert: ShorttailBadPod
        expr: >-
          max by (cluster, resource_namespace, resource)
          (last_over_time(shorttail_condition{reason=~"SlowPod|FailingPod"}[1m]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.resource_namespace }}/{{ $labels.resource }} has a pod that does far worse than the others"
      - alert: ShorttailBadNode
        expr: >-
          max by (cluster, resource_namespace, resource)
          (last_over_time(shorttail_condition{reason="BadNode"}[1m]))
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.resource_namespace }}/{{ $labels.resource }} has had two bad pods on one node"
      - alert: ShorttailBadRevision
        expr: >-
          max by (cluster, resource_namespace, resource)
          (last_over_time(shorttail_condition{reason="BadRevision"}[1m]))
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.resource_namespace }}/{{ $labels.resource }} has a breach that began with a rollout"
      - alert: ShorttailRolledBack
        expr: >-
          max by (cluster, resource_namespace, resource)
          (last_over_time(shorttail_condition{reason="RolledBack"}[1m]))
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.resource_namespace }}/{{ $labels.resource }} does not run the revision that its spec asks for"
      - alert: ShorttailTrialUnfinished
        expr: >-
          max by (cluster, resource_namespace, resource)
          (last_over_time(shorttail_condition{type="RevisionHealthy", reason=~"Trying|RolloutBlocked"}[1m]))
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.resource_namespace }}/{{ $labels.resource }} has been trying a revision for two hours"
      - alert: ShorttailNoGPUs
        expr: >-
          max by (cluster, resource_namespace, resource)
          (last_over_time(shorttail_condition{reason="GPUUnavailable"}[1m]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.resource_namespace }}/{{ $labels.resource }} cannot get GPUs"
      - alert: ShorttailShortOfGPUs
        expr: >-
          max by (cluster, resource_namespace, resource)
          (last_over_time(shorttail_condition{kind="AIDeployment", reason=~"ShortOfGPUs|GaveWay|AwaitingGPUs"}[1m]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.resource_namespace }}/{{ $labels.resource }} gets too few GPUs from its GPUBudget"
      - alert: ShorttailGPUBudgetWrong
        expr: >-
          max by (cluster, resource_namespace, resource)
          (last_over_time(shorttail_condition{type=~"MembersValid|MinimumsFit"}[1m]) == 0)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "GPUBudget {{ $labels.resource_namespace }}/{{ $labels.resource }} has a wrong member, or is too small for the minimums"
      - alert: ShorttailLongOnFallback
        expr: >-
          max by (cluster, resource_namespace, resource) (shorttail_fallback_seconds) > 1800
        for: 0m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.resource_namespace }}/{{ $labels.resource }} has used its fallback for over 30 minutes"
      - alert: ShorttailPrewarmLate
        expr: >-
          max by (cluster, resource_namespace, resource)
          (last_over_time(shorttail_condition{reason="PrewarmLate"}[1m]))
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.resource_namespace }}/{{ $labels.resource }} opened a window without its replicas"
      - alert: ShorttailIndexStale
        expr: >-
          max by (cluster, resource_namespace, resource)
          (last_over_time(shorttail_condition{reason=~"CopyStale|LagUnknown"}[1m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.resource_namespace }}/{{ $labels.resource }} has a copy that is not read"
      - alert: ShorttailNotReconciling
        expr: >-
          sum by (cluster, namespace) (rate(shorttail_passes_total[3m])) == 0
          or sum by (cluster, namespace) (shorttail_leader) == 0
          or absent(shorttail_leader)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Shorttail is not reconciling. Serving goes on, and nothing scales or moves"
