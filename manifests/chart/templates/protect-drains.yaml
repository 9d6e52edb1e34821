{{- if (.Values.protectDrains).enabled }}
{{- $name := include "spreadguard.name" . }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-drains
  labels:
    {{- include "spreadguard.labels" . | nindent 4 }}
rules:
  # `patch` is for marking a pod as held or let go, and for detaching it.
  {{- include "spreadguard.replacingPods" . | nindent 2 }}
  # With these watches, most evictions are judged without a request.
  - {apiGroups: [apps], resources: [deployments, statefulsets], verbs: [list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  {{- if not .Values.tls.existingSecret }}
  # Its own caBundle.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [{{ $name }}]
    verbs: [get, patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}-drains
  labels:
    {{- include "spreadguard.labels" . | nindent 4 }}
subjects:
  - kind: ServiceAccount
    name: {{ $name }}
    namespace: {{ .Release.Namespace | quote }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $name }}-drains
---
{{- $live := lookup "admissionregistration.k8s.io/v1" "ValidatingWebhookConfiguration" "" $name }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  {{- include "spreadguard.clusterMetadata" . | nindent 2 }}
  {{- include "spreadguard.webhookAnnotations" . | nindent 2 }}
webhooks:
  - name: evict.spreadguard.io
    admissionReviewVersions: [v1]
    failurePolicy: Ignore
    # spreadguard gives up after four seconds, and allows the eviction.
    timeoutSeconds: 5
    sideEffects: NoneOnDryRun
    {{- include "spreadguard.webhookCalls" (dict "root" . "live" $live "path" "/evict" "label" "spreadguard.io/protect-drains") | nindent 4 }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/eviction], operations: [CREATE], scope: "*"}
{{- end }}
