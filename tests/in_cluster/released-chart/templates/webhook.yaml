apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "spreadguard.clusterMetadata" . | nindent 2 }}
  {{- with .Values.webhook.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
webhooks:
  - name: mutate.spreadguard.io
    admissionReviewVersions: [v1]
    failurePolicy: Ignore
    timeoutSeconds: {{ .Values.webhook.timeoutSeconds }}
    reinvocationPolicy: IfNeeded
    sideEffects: NoneOnDryRun
    clientConfig:
      service:
        name: {{ include "spreadguard.name" . }}
        namespace: {{ .Release.Namespace | quote }}
        path: /mutate
      {{- if and .Values.tls.existingSecret .Values.tls.caBundle }}
      caBundle: {{ b64enc .Values.tls.caBundle }}
      {{- end }}
    namespaceSelector:
      matchExpressions:
        - {key: spreadguard.io/mode, operator: Exists}
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: {{ concat (list "kube-system" .Release.Namespace) .Values.webhook.excludedNamespaces | uniq | toJson }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
      - {apiGroups: [apps], apiVersions: [v1], resources: [daemonsets, deployments, statefulsets], operations: [CREATE, UPDATE]}
