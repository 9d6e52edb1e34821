{{- /* `helm test`. The webhook is never called for its own namespace, so the probe needs another. */}}
{{- $part := list . "test" }}
{{- /* Helm deletes a namespace of this name, so it must be nobody else's. All the objects share it, since `helm test --logs`
       looks for a pod under the name of each. */}}
{{- $name := printf "%s-probe-%s" (include "spreadguard.name" . | trunc 48) (sha256sum .Release.Namespace | trunc 8) }}
{{- $hook := dict "helm.sh/hook" "test" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" -}}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ $name }}
  labels:
    spreadguard.io/mode: enforce
    {{- if (.Values.protectDrains).enabled }}
    spreadguard.io/protect-drains: "true"
    {{- end }}
    {{- include "spreadguard.partLabels" $part | nindent 4 }}
  annotations:
    helm.sh/hook-weight: "-2"
    {{- toYaml $hook | nindent 4 }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: {{ .Release.Namespace | quote }}
  name: {{ $name }}
  labels:
    {{- include "spreadguard.partLabels" $part | nindent 4 }}
  annotations:
    helm.sh/hook-weight: "-1"
    {{- toYaml $hook | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  namespace: {{ $name }}
  name: {{ $name }}
  labels:
    {{- include "spreadguard.partLabels" $part | nindent 4 }}
  annotations:
    helm.sh/hook-weight: "-1"
    {{- toYaml $hook | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [namespaces], verbs: [get]}
  # Enough for a dry run to reach the webhook, and not enough to create a pod.
  - {apiGroups: [""], resources: [pods], verbs: [patch]}
  {{- if (.Values.protectDrains).enabled }}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  namespace: {{ $name }}
  name: {{ $name }}
  labels:
    {{- include "spreadguard.partLabels" $part | nindent 4 }}
  annotations:
    helm.sh/hook-weight: "-1"
    {{- toYaml $hook | nindent 4 }}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
---
apiVersion: v1
kind: Pod
metadata:
  namespace: {{ .Release.Namespace | quote }}
  name: {{ $name }}
  labels:
    {{- include "spreadguard.partLabels" $part | nindent 4 }}
  # The pod stays until the next test, so that `helm test --logs` can read its log.
  annotations:
    helm.sh/hook: test
spec:
  restartPolicy: Never
  serviceAccountName: {{ $name }}
  {{- include "spreadguard.pod" . | nindent 2 }}
  containers:
    - name: probe
      {{- include "spreadguard.container" . | nindent 6 }}
      args: [probe, --namespace={{ $name }}]
      terminationMessagePolicy: FallbackToLogsOnError
      resources:
        {{- toYaml .Values.resources | nindent 8 }}
