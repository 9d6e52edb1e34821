apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "spreadguard.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "spreadguard.clusterMetadata" . | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  - {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes], verbs: [get]}
  - {apiGroups: [apps], resources: [daemonsets, deployments, replicasets, statefulsets], verbs: [get]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  {{- if ne (dig "rescue" "after" "" .Values.policy) "never" }}
  # Rescue.
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, delete]}
  {{- end }}
  {{- if not .Values.tls.existingSecret }}
  # Its own caBundle.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [{{ include "spreadguard.name" . }}]
    verbs: [get, patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "spreadguard.clusterMetadata" . | nindent 2 }}
{{ include "spreadguard.binding" . }}
  kind: ClusterRole
{{- if not .Values.tls.existingSecret }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "spreadguard.metadata" . | nindent 2 }}
rules:
  # RBAC cannot limit `create` to one name.
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [{{ include "spreadguard.name" . }}-tls], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "spreadguard.metadata" . | nindent 2 }}
{{ include "spreadguard.binding" . }}
  kind: Role
{{- end }}
