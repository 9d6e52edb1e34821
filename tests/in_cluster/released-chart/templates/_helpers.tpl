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
