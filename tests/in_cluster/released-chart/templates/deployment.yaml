apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "spreadguard.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "spreadguard.labels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "spreadguard.labels" . | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "spreadguard.name" . }}
      priorityClassName: {{ .Values.priorityClassName | default (include "spreadguard.name" .) | quote }}
      # Different nodes wherever there are two. Anti-affinity would leave a replica Pending on one.
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "spreadguard.labels" . | nindent 14 }}
      nodeSelector:
        {{- toYaml (merge (deepCopy .Values.nodeSelector) (dict "kubernetes.io/os" "linux")) | nindent 8 }}
      {{- with .Values.tolerations }}
      tolerations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      containers:
        - name: spreadguard
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            - --listen=:8443
            - --metrics-listen=:8080
            - --policy=/etc/spreadguard/policy/policy.yaml
            - --max-cache-age={{ .Values.maxCacheAge }}
            - --shutdown-delay=5s
            - --log-format={{ .Values.log.format }}
            - --log-level={{ .Values.log.level }}
            {{- if .Values.tls.existingSecret }}
            - --tls-cert=/etc/spreadguard/tls/tls.crt
            - --tls-key=/etc/spreadguard/tls/tls.key
            {{- else }}
            - --tls-secret={{ include "spreadguard.name" . }}-tls
            - --webhook-config={{ include "spreadguard.name" . }}
            {{- end }}
          ports:
            - {name: https, containerPort: 8443}
            - {name: metrics, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 10
            timeoutSeconds: 3
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: policy, mountPath: /etc/spreadguard/policy, readOnly: true}
            {{- if .Values.tls.existingSecret }}
            - {name: tls, mountPath: /etc/spreadguard/tls, readOnly: true}
            {{- end }}
      volumes:
        - name: policy
          configMap:
            name: {{ include "spreadguard.name" . }}
        {{- with .Values.tls.existingSecret }}
        - name: tls
          secret:
            secretName: {{ . | quote }}
        {{- end }}
