{{- if include "spreadguard.outgoingCertificate" . }}
# Helm deletes whatever has a hook's name, and then the hook. So the CA's key goes once the upgrade has succeeded.
apiVersion: v1
kind: Secret
metadata:
  namespace: {{ .Release.Namespace | quote }}
  name: {{ include "spreadguard.name" . }}-tls
  annotations:
    helm.sh/hook: post-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
