{{- if .Values.metrics.alerts.enabled }}
{{- $own := printf "job=%q, namespace=%q" (include "spreadguard.name" .) .Release.Namespace }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "spreadguard.metadata" . | nindent 2 }}
    {{- with .Values.metrics.alerts.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  groups:
    - name: spreadguard
      rules:
        - alert: SpreadguardDown
          expr: absent(up{ {{- $own -}} } == 1)
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: No spreadguard replica is up. New pods are admitted as written.
        - alert: SpreadguardBypassed
          {{- $failures := "apiserver_admission_webhook_fail_open_count{name=\"mutate.spreadguard.io\"}" }}
          # The series begins with the first failure, which is therefore no increase.
          expr: >-
            sum(increase({{ $failures }}[15m])) > 0
            or sum({{ $failures }} unless last_over_time({{ $failures }}[1h] offset 15m)) > 0
          labels: {severity: warning}
          annotations:
            summary: The API server could not call spreadguard, and admitted pods as written. Run spreadguard audit.
        - alert: SpreadguardCacheStale
          expr: max(spreadguard_cache_stale{ {{- $own -}} }) == 1
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: A replica cannot watch nodes or namespaces, and leaves pods alone.
        - alert: SpreadguardReviewsFailing
          expr: sum(increase(spreadguard_reviews_total{ {{- $own -}} , result=~"unreadable|too_large|panicked"}[15m])) > 0
          labels: {severity: warning}
          annotations:
            summary: Some objects could not be reviewed, and were admitted as written. See the log.
        - alert: SpreadguardCertificateExpiring
          expr: min(spreadguard_certificate_expiry_timestamp_seconds{ {{- $own -}} }) - time() < 6 * 3600
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: A replica has no serving certificate, or one that expires within six hours.
        - alert: SpreadguardUntrusted
          expr: min(spreadguard_certificate_trusted{ {{- $own -}} }) == 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: The API server cannot trust a replica's certificate, so that replica is not ready. Its log says why.
        - alert: SpreadguardPolicyInvalid
          expr: min(spreadguard_policy_valid{ {{- $own -}} }) == 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: The policy file is bad. The last good one is in force, and a replica that restarts will not start.
        - alert: SpreadguardRescueFailing
          expr: sum(increase(spreadguard_rescues_total{ {{- $own -}} , result="failed"}[15m])) > 0
          labels: {severity: warning}
          annotations:
            summary: A pod that a hard remedy keeps Pending could not be removed.
        {{- if (.Values.rebalance).enabled }}
        - alert: SpreadguardReplicasStacked
          expr: max(max_over_time(spreadguard_stacked_workloads{ {{- $own -}} }[5m])) > 0
          for: 1h
          labels: {severity: warning}
          annotations:
            summary: Replicas have been stacked for an hour. The workloads' ReplicasStacked Events say why they are not moved.
        - alert: SpreadguardMovesFailing
          expr: sum(increase(spreadguard_moves_total{ {{- $own -}} , result=~"futile|unready"}[1h])) > 0
          labels: {severity: warning}
          annotations:
            summary: A move has failed, and a workload may lack a replica. Its MoveFailed Event says why.
        - alert: SpreadguardMovesPaused
          expr: max(spreadguard_moves_paused{ {{- $own -}} }) == 1
          labels: {severity: warning}
          annotations:
            summary: Three moves in a row have failed, so no pod is moved for a while. See the MoveFailed Events.
        {{- end }}
        {{- if (.Values.protectDrains).enabled }}
        - alert: SpreadguardEvictionLimitReached
          expr: sum(increase(spreadguard_holds_total{ {{- $own -}} , result="limit"}[15m])) > 0
          labels: {severity: warning}
          annotations:
            summary: An eviction was let go at the limit, so a service may be down. Its EvictionLimitReached Event says which.
        - alert: SpreadguardEvictionsUnchecked
          expr: sum(increase(spreadguard_evictions_total{ {{- $own -}} , result="unsure"}[15m])) > 0
          labels: {severity: warning}
          annotations:
            summary: Some evictions could not be judged, and went ahead. See the log.
        {{- end }}
        {{- if (.Values.audit).enabled }}
        {{- $audit := printf "job=\"%s-audit\"" (include "spreadguard.name" .) }}
        - alert: SpreadguardSinglePointOfFailure
          # It outlasts a rollout, during which replicas may share a failure domain for a while.
          expr: max by (namespace, level) (spreadguard_audit_namespace_potential_outages{ {{- $audit -}} }) > 0
          for: 1h
          labels: {severity: warning}
          annotations:
            summary: {{`The loss of one {{ $labels.level }} would take down a service in {{ $labels.namespace }}.`}}
            description: {{`Run spreadguard audit -n {{ $labels.namespace }} to see which service, and what to do.`}}
        - alert: SpreadguardAuditStale
          # The time is 0 until the first good audit, so it is a change that counts.
          expr: >-
            absent(changes(spreadguard_audit_last_success_timestamp_seconds{ {{- $audit -}} }[{{ .Values.audit.staleAfter | default "1h" }}]) > 0)
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: No audit has been completed lately, so its metrics are out of date. The audit pod's log says why.
        {{- end }}
{{- end }}
