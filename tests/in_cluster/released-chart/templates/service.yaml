apiVersion: v1
kind: Service
metadata:
  {{- include "spreadguard.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "spreadguard.labels" . | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: https}
    - {name: metrics, port: 8080, targetPort: metrics}
