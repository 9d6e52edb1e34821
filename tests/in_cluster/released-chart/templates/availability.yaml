apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "spreadguard.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "spreadguard.labels" . | nindent 6 }}
{{- if not .Values.priorityClassName }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  {{- include "spreadguard.clusterMetadata" . | nindent 2 }}
value: 1000000
description: Keeps spreadguard running ahead of the workloads that it admits.
{{- end }}
