{{- $live := lookup "admissionregistration.k8s.io/v1" "MutatingWebhookConfiguration" "" (include "spreadguard.name" .) }}
{{- $setsBundle := and .Values.tls.existingSecret .Values.tls.caBundle }}
{{- $writers := list }}
{{- range dig "metadata" "managedFields" list $live }}
{{- $writers = append $writers (printf "%s %s" .manager .operation) }}
{{- end }}
{{- if and $setsBundle (has "spreadguard Update" $writers) (has "helm Apply" $writers) }}
{{- fail "the running spreadguard owns the caBundle, so Helm could not replace it. Upgrade the chart and the image without tls.existingSecret first, and then set it" }}
{{- end -}}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "spreadguard.clusterMetadata" . | nindent 2 }}
  {{- include "spreadguard.webhookAnnotations" . | nindent 2 }}
webhooks:
  - name: mutate.spreadguard.io
    admissionReviewVersions: [v1]
    failurePolicy: Ignore
    timeoutSeconds: {{ .Values.webhook.timeoutSeconds }}
    reinvocationPolicy: IfNeeded
    sideEffects: NoneOnDryRun
    {{- include "spreadguard.webhookCalls" (dict "root" . "live" $live "path" "/mutate") | nindent 4 }}
    # Only a DaemonSet's pods have this label. A new node's daemons then never wait for the webhook.
    objectSelector:
      matchExpressions:
        - {key: pod-template-generation, operator: DoesNotExist}
    # Server-side apply compares the list as a whole, so its default scope is written out.
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: "*"}
      - {apiGroups: [apps], apiVersions: [v1], resources: [daemonsets, deployments, statefulsets], operations: [CREATE, UPDATE], scope: "*"}
      - {apiGroups: [apps.openshift.io], apiVersions: [v1], resources: [deploymentconfigs], operations: [CREATE, UPDATE], scope: "*"}
    {{- if not .Values.webhook.everyPod }}
    matchConditions:
      - name: the-scheduler-chooses-its-node
        expression: >-
          request.kind.kind != 'Pod' || (
            object.spec.?nodeName.orValue('') == '' &&
            !object.metadata.?ownerReferences.orValue([]).exists(o, o.?controller.orValue(false) && o.kind == 'DaemonSet'))
      - name: it-has-a-rule-a-record-or-replicas
        expression: >-
          request.kind.kind != 'Pod' ||
          has(object.spec.affinity) || has(object.spec.topologySpreadConstraints) || has(object.spec.nodeSelector) ||
          object.metadata.?annotations.orValue({}).exists(key, key.startsWith('spreadguard.io/')) ||
          object.metadata.?ownerReferences.orValue([]).exists(o, o.?controller.orValue(false) && o.apiVersion != 'batch/v1')
    {{- end }}
