# Cases for `promtool test rules`, with a sample each minute. manifests/check runs them on the chart's alerts.
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  # Every replica goes down.
  - interval: 1m
    input_series:
      - {series: 'up{job="spreadguard", namespace="spreadguard", pod="a"}', values: 1x4 0x30}
      - {series: 'up{job="spreadguard", namespace="spreadguard", pod="b"}', values: 1x14 0x20}
    alert_rule_test:
      - {eval_time: 14m, alertname: SpreadguardDown, exp_alerts: []}
      - {eval_time: 18m, alertname: SpreadguardDown, exp_alerts: []}
      - eval_time: 21m
        alertname: SpreadguardDown
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: No spreadguard replica is up. New pods are admitted as written.

  # The first outage ever, over between two scrapes.
  - interval: 1m
    input_series:
      - {series: 'apiserver_admission_webhook_fail_open_count{name="mutate.spreadguard.io", instance="a"}', values: _x20 12x40}
    alert_rule_test:
      - {eval_time: 19m, alertname: SpreadguardBypassed, exp_alerts: []}
      - eval_time: 20m
        alertname: SpreadguardBypassed
        exp_alerts: &SpreadguardBypassed
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The API server could not call spreadguard, and admitted pods as written. Run spreadguard audit.
      - {eval_time: 33m, alertname: SpreadguardBypassed, exp_alerts: *SpreadguardBypassed}
      - {eval_time: 36m, alertname: SpreadguardBypassed, exp_alerts: []}

  # A later outage, after a gap in the scrapes that is none.
  - interval: 1m
    input_series:
      - {series: 'apiserver_admission_webhook_fail_open_count{name="mutate.spreadguard.io", instance="a"}', values: 12x19 _x10 12x29 15x30}
    alert_rule_test:
      - {eval_time: 43m, alertname: SpreadguardBypassed, exp_alerts: []}
      - {eval_time: 59m, alertname: SpreadguardBypassed, exp_alerts: []}
      - {eval_time: 61m, alertname: SpreadguardBypassed, exp_alerts: *SpreadguardBypassed}
      - {eval_time: 76m, alertname: SpreadguardBypassed, exp_alerts: []}

  # One API server's first outage, long after another's.
  - interval: 1m
    input_series:
      - {series: 'apiserver_admission_webhook_fail_open_count{name="mutate.spreadguard.io", instance="a"}', values: 12x80}
      - {series: 'apiserver_admission_webhook_fail_open_count{name="mutate.spreadguard.io", instance="b"}', values: _x40 3x40}
    alert_rule_test:
      - {eval_time: 39m, alertname: SpreadguardBypassed, exp_alerts: []}
      - {eval_time: 41m, alertname: SpreadguardBypassed, exp_alerts: *SpreadguardBypassed}
      - {eval_time: 56m, alertname: SpreadguardBypassed, exp_alerts: []}

  # Another webhook's outage.
  - interval: 1m
    input_series:
      - {series: 'apiserver_admission_webhook_fail_open_count{name="other.example.com"}', values: _x5 1+1x20}
    alert_rule_test:
      - {eval_time: 15m, alertname: SpreadguardBypassed, exp_alerts: []}

  # One replica loses its watches.
  - interval: 1m
    input_series:
      - {series: 'spreadguard_cache_stale{job="spreadguard", namespace="spreadguard", pod="a"}', values: 0x30}
      - {series: 'spreadguard_cache_stale{job="spreadguard", namespace="spreadguard", pod="b"}', values: 0x9 1x20}
    alert_rule_test:
      - {eval_time: 12m, alertname: SpreadguardCacheStale, exp_alerts: []}
      - eval_time: 16m
        alertname: SpreadguardCacheStale
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A replica cannot watch nodes or namespaces, and leaves pods alone.

  # A review panics.
  - interval: 1m
    input_series:
      - {series: 'spreadguard_reviews_total{job="spreadguard", namespace="spreadguard", result="patched"}', values: 0+5x40}
      - {series: 'spreadguard_reviews_total{job="spreadguard", namespace="spreadguard", result="panicked"}', values: 0x9 1x30}
    alert_rule_test:
      - {eval_time: 9m, alertname: SpreadguardReviewsFailing, exp_alerts: []}
      - eval_time: 11m
        alertname: SpreadguardReviewsFailing
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Some objects could not be reviewed, and were admitted as written. See the log.
      - {eval_time: 30m, alertname: SpreadguardReviewsFailing, exp_alerts: []}

  # A certificate is not renewed.
  - interval: 1m
    input_series:
      - {series: 'spreadguard_certificate_expiry_timestamp_seconds{job="spreadguard", namespace="spreadguard"}', values: 22200x30}
    alert_rule_test:
      - {eval_time: 12m, alertname: SpreadguardCertificateExpiring, exp_alerts: []}
      - eval_time: 17m
        alertname: SpreadguardCertificateExpiring
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A replica has no serving certificate, or one that expires within six hours.

  # The caBundle is replaced by a wrong one.
  - interval: 1m
    input_series:
      - {series: 'spreadguard_certificate_trusted{job="spreadguard", namespace="spreadguard"}', values: 0 1x8 0x20}
    alert_rule_test:
      - {eval_time: 1m, alertname: SpreadguardUntrusted, exp_alerts: []}
      - {eval_time: 12m, alertname: SpreadguardUntrusted, exp_alerts: []}
      - eval_time: 16m
        alertname: SpreadguardUntrusted
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The API server cannot trust a replica's certificate, so that replica is not ready. Its log says why.

  # The policy turns bad.
  - interval: 1m
    input_series:
      - {series: 'spreadguard_policy_valid{job="spreadguard", namespace="spreadguard"}', values: 1x9 0x20}
    alert_rule_test:
      - {eval_time: 12m, alertname: SpreadguardPolicyInvalid, exp_alerts: []}
      - eval_time: 16m
        alertname: SpreadguardPolicyInvalid
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The policy file is bad. The last good one is in force, and a replica that restarts will not start.

  # A rescue fails.
  - interval: 1m
    input_series:
      - {series: 'spreadguard_rescues_total{job="spreadguard", namespace="spreadguard", result="removed"}', values: 0+1x40}
      - {series: 'spreadguard_rescues_total{job="spreadguard", namespace="spreadguard", result="failed"}', values: 0x9 1x30}
    alert_rule_test:
      - {eval_time: 9m, alertname: SpreadguardRescueFailing, exp_alerts: []}
      - eval_time: 11m
        alertname: SpreadguardRescueFailing
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A pod that a hard remedy keeps Pending could not be removed.
      - {eval_time: 30m, alertname: SpreadguardRescueFailing, exp_alerts: []}

  # Stacking outlasts a change of leader.
  - interval: 1m
    input_series:
      - {series: 'spreadguard_stacked_workloads{job="spreadguard", namespace="spreadguard", pod="a"}', values: 1x29 0x40}
      - {series: 'spreadguard_stacked_workloads{job="spreadguard", namespace="spreadguard", pod="b"}', values: 0x31 1x38}
    alert_rule_test:
      - {eval_time: 55m, alertname: SpreadguardReplicasStacked, exp_alerts: []}
      - eval_time: 62m
        alertname: SpreadguardReplicasStacked
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Replicas have been stacked for an hour. The workloads' ReplicasStacked Events say why they are not moved.

  - interval: 1m
    input_series:
      - {series: 'spreadguard_moves_total{job="spreadguard", namespace="spreadguard", result="moved"}', values: 0+1x90}
      - {series: 'spreadguard_moves_total{job="spreadguard", namespace="spreadguard", result="unready"}', values: 0x9 1x80}
      - {series: 'spreadguard_moves_paused{job="spreadguard", namespace="spreadguard"}', values: 0x19 1x9 0x60}
    alert_rule_test:
      - {eval_time: 9m, alertname: SpreadguardMovesFailing, exp_alerts: []}
      - eval_time: 11m
        alertname: SpreadguardMovesFailing
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A move has failed, and a workload may lack a replica. Its MoveFailed Event says why.
      - {eval_time: 80m, alertname: SpreadguardMovesFailing, exp_alerts: []}
      - {eval_time: 19m, alertname: SpreadguardMovesPaused, exp_alerts: []}
      - eval_time: 21m
        alertname: SpreadguardMovesPaused
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Three moves in a row have failed, so no pod is moved for a while. See the MoveFailed Events.

  - interval: 1m
    input_series:
      - {series: 'spreadguard_holds_total{job="spreadguard", namespace="spreadguard", result="spared"}', values: 0+1x40}
      - {series: 'spreadguard_holds_total{job="spreadguard", namespace="spreadguard", result="limit"}', values: 0x9 1x30}
      - {series: 'spreadguard_evictions_total{job="spreadguard", namespace="spreadguard", result="unsure"}', values: 0x19 1x20}
    alert_rule_test:
      - {eval_time: 19m, alertname: SpreadguardEvictionsUnchecked, exp_alerts: []}
      - eval_time: 21m
        alertname: SpreadguardEvictionsUnchecked
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Some evictions could not be judged, and went ahead. See the log.
      - {eval_time: 9m, alertname: SpreadguardEvictionLimitReached, exp_alerts: []}
      - eval_time: 11m
        alertname: SpreadguardEvictionLimitReached
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: An eviction was let go at the limit, so a service may be down. Its EvictionLimitReached Event says which.
      - {eval_time: 30m, alertname: SpreadguardEvictionLimitReached, exp_alerts: []}

  # One team's service stays on one rack, and another's is there only during a rollout.
  - interval: 1m
    input_series:
      - {series: 'spreadguard_audit_namespace_potential_outages{job="spreadguard-audit", namespace="shop", level="rack"}', values: 0x9 1x90}
      - {series: 'spreadguard_audit_namespace_potential_outages{job="spreadguard-audit", namespace="data", level="node"}', values: 0x9 1x20 0x70}
    alert_rule_test:
      - {eval_time: 60m, alertname: SpreadguardSinglePointOfFailure, exp_alerts: []}
      - eval_time: 71m
        alertname: SpreadguardSinglePointOfFailure
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, level: rack}
            exp_annotations:
              summary: The loss of one rack would take down a service in shop.
              description: Run spreadguard audit -n shop to see which service, and what to do.

  # A team accepts the loss of a rack, and a node could still take its service down.
  - interval: 1m
    input_series:
      - {series: 'spreadguard_audit_namespace_potential_outages{job="spreadguard-audit", namespace="shop", level="rack"}', values: 1x70 0x20}
      - {series: 'spreadguard_audit_namespace_potential_outages{job="spreadguard-audit", namespace="shop", level="node"}', values: 1x80 0x10}
      - {series: 'spreadguard_audit_namespace_accepted_outages{job="spreadguard-audit", namespace="shop"}', values: 0x80 1x10}
    promql_expr_test:
      - expr: &firing count by (level) (ALERTS{alertname="SpreadguardSinglePointOfFailure", alertstate="firing"})
        eval_time: 65m
        exp_samples: [{labels: '{level="node"}', value: 1}, {labels: '{level="rack"}', value: 1}]
      - {expr: *firing, eval_time: 75m, exp_samples: [{labels: '{level="node"}', value: 1}]}
      - {expr: *firing, eval_time: 85m, exp_samples: []}

  # The audits succeed for half an hour, and then fail.
  - interval: 1m
    input_series:
      - {series: 'spreadguard_audit_last_success_timestamp_seconds{job="spreadguard-audit"}', values: 0+60x30 1800x100}
    alert_rule_test:
      - {eval_time: 85m, alertname: SpreadguardAuditStale, exp_alerts: []}
      - eval_time: 110m
        alertname: SpreadguardAuditStale
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: No audit has been completed lately, so its metrics are out of date. The audit pod's log says why.
