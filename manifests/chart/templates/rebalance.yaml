{{- if (.Values.rebalance).enabled }}
{{- $name := include "spreadguard.name" . }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-upkeep
  labels:
    {{- include "spreadguard.labels" . | nindent 4 }}
rules:
  # `patch` is for deletion costs, for detaching a pod, and for the dry run that shows whether the webhook is called.
  {{- include "spreadguard.replacingPods" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  namespace: {{ .Release.Namespace | quote }}
  name: {{ $name }}-upkeep
  labels:
    {{- include "spreadguard.labels" . | nindent 4 }}
rules:
  # RBAC cannot limit `create` to one name.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ $name }}], verbs: [get, patch]}
  - {apiGroups: [""], resources: [configmaps], verbs: [create]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [{{ $name }}-moves], verbs: [get, list, watch, update]}
{{- range $kind := list "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- if eq $kind "Role" }}
  namespace: {{ $.Release.Namespace | quote }}
  {{- end }}
  name: {{ $name }}-upkeep
  labels:
    {{- include "spreadguard.labels" $ | nindent 4 }}
subjects:
  - kind: ServiceAccount
    name: {{ $name }}
    namespace: {{ $.Release.Namespace | quote }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $name }}-upkeep
{{- end }}
{{- end }}
