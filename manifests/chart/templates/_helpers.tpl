{{- define "spreadguard.name" -}}
{{- ternary .Release.Name (printf "%s-spreadguard" .Release.Name) (contains "spreadguard" .Release.Name) | trunc 55 | trimSuffix "-" -}}
{{- end -}}

{{- define "spreadguard.labels" -}}
app.kubernetes.io/name: spreadguard
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "spreadguard.clusterMetadata" -}}
name: {{ include "spreadguard.name" . }}
labels:
  {{- include "spreadguard.labels" . | nindent 2 }}
{{- end -}}

{{- define "spreadguard.metadata" -}}
namespace: {{ .Release.Namespace | quote }}
{{ include "spreadguard.clusterMetadata" . }}
{{- end -}}

{{- define "spreadguard.binding" -}}
subjects:
  - kind: ServiceAccount
    name: {{ include "spreadguard.name" . }}
    namespace: {{ .Release.Namespace | quote }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  name: {{ include "spreadguard.name" . }}
{{- end -}}

{{- /* For a part that the webhook's Service and PodDisruptionBudget must not select. Takes the root and a suffix. */ -}}
{{- define "spreadguard.partLabels" -}}
app.kubernetes.io/name: spreadguard-{{ last . }}
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
{{- end -}}

{{- define "spreadguard.partMetadata" -}}
name: {{ include "spreadguard.name" (first .) }}-{{ last . }}
labels:
  {{- include "spreadguard.partLabels" . | nindent 2 }}
{{- end -}}

{{- /* The fields of a pod spec that all of the chart's pods share. */ -}}
{{- define "spreadguard.pod" -}}
nodeSelector:
  {{- toYaml (merge (deepCopy .Values.nodeSelector) (dict "kubernetes.io/os" "linux")) | nindent 2 }}
{{- with .Values.tolerations }}
tolerations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.imagePullSecrets }}
imagePullSecrets:
  {{- toYaml . | nindent 2 }}
{{- end }}
securityContext:
  {{- toYaml .Values.podSecurityContext | nindent 2 }}
{{- end -}}

{{- define "spreadguard.container" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end -}}

{{- /* The serving certificate in the Secret that spreadguard made, if the release is leaving that Secret. */ -}}
{{- define "spreadguard.outgoingCertificate" -}}
{{- $name := printf "%s-tls" (include "spreadguard.name" .) -}}
{{- if and .Values.tls.existingSecret (ne .Values.tls.existingSecret $name) -}}
{{- $secret := lookup "v1" "Secret" .Release.Namespace $name -}}
{{- range dig "metadata" "ownerReferences" list $secret -}}
{{- if eq .kind "MutatingWebhookConfiguration" }}{{ dig "data" "tls.crt" "" $secret | b64dec }}{{ end -}}
{{- end -}}
{{- end -}}
{{- end -}}

{{- /* A binding, and the start of its policy, which applies to our ServiceAccount alone. Takes the root and a suffix. */ -}}
{{- define "spreadguard.fence" -}}
{{- $root := first . -}}
{{- $name := printf "%s-%s" (include "spreadguard.name" $root) (last .) }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "spreadguard.labels" $root | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "spreadguard.labels" $root | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConditions:
    - name: only-spreadguard
      expression: request.userInfo.username == 'system:serviceaccount:{{ $root.Release.Namespace }}:{{ include "spreadguard.name" $root }}'
{{- end -}}

{{- define "spreadguard.webhookAnnotations" -}}
annotations:
  {{- /* Without the first, AKS edits the namespaceSelector, and the next upgrade conflicts. */}}
  {{- toYaml (merge (deepCopy (.Values.webhook.annotations | default dict)) (dict "admissions.enforcer/disabled" "true")) | nindent 2 }}
{{- end -}}

{{- /* Where a webhook is called, and for which namespaces. Takes the root, the live configuration, a path, and perhaps a
       label that the namespace needs beside its mode. */ -}}
{{- define "spreadguard.webhookCalls" -}}
{{- $root := .root -}}
clientConfig:
  service:
    name: {{ include "spreadguard.name" $root }}
    namespace: {{ $root.Release.Namespace | quote }}
    path: {{ .path }}
  {{- if and $root.Values.tls.existingSecret $root.Values.tls.caBundle }}
  {{- /* The old pods stay trusted until they stop. Their own certificate lasts a day, and can sign nothing. */}}
  {{- $outgoing := include "spreadguard.outgoingCertificate" $root }}
  caBundle: {{ list $root.Values.tls.caBundle $outgoing | compact | join "\n" | b64enc }}
  {{- end }}
namespaceSelector:
  matchExpressions:
    - {key: spreadguard.io/mode, operator: Exists}
    {{- with .label }}
    - {key: {{ . }}, operator: In, values: ["true"]}
    {{- end }}
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values: {{ concat (list "kube-system" $root.Release.Namespace) $root.Values.webhook.excludedNamespaces | uniq | toJson }}
    {{- /* What AKS has added already is no conflict if it is repeated. */}}
    {{- range dig "webhooks" list .live }}
    {{- range dig "namespaceSelector" "matchExpressions" list . }}
    {{- if not (or (hasPrefix "spreadguard.io/" .key) (eq .key "kubernetes.io/metadata.name")) }}
    - {{ toJson . }}
    {{- end }}
    {{- end }}
    {{- end }}
{{- end -}}

{{- /* The rules that rebalancing and drain protection share. */ -}}
{{- define "spreadguard.replacingPods" -}}
- {apiGroups: [""], resources: [pods], verbs: [list, watch, patch]}
- {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
- {apiGroups: [""], resources: [nodes], verbs: [get]}
# Whether a pod that is detached would still serve.
- {apiGroups: [""], resources: [services], verbs: [list]}
# Whether an operator's set lacks a member.
- {apiGroups: [core.strimzi.io], resources: [strimzipodsets], verbs: [get]}
- {apiGroups: [postgresql.cnpg.io], resources: [clusters], verbs: [get]}
{{- end -}}
