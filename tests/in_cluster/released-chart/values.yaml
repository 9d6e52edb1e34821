# No image is published. Build the Containerfile, push it to your registry, and name it here.
image:
  repository: localhost/spreadguard
  tag: "" # the chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicas: 2

# A policy file's contents; see docs/policy.md. Running pods pick up a change.
# `rescue: {after: never}` also takes away every permission on pods.
policy: {}

webhook:
  timeoutSeconds: 3
  # kube-system and spreadguard's own namespace are always excluded.
  excludedNamespaces: []
  # For cert-manager: {cert-manager.io/inject-ca-from: NAMESPACE/CERTIFICATE}
  annotations: {}

tls:
  # A kubernetes.io/tls Secret of your own. Without one, spreadguard issues its certificates itself.
  existingSecret: ""
  # That Secret's CA in PEM, unless something else injects it.
  caBundle: ""

# Objects are left alone once the API server has been out of reach for this long.
maxCacheAge: 5m

log:
  format: json
  level: info

metrics:
  # Both need the Prometheus Operator.
  serviceMonitor:
    enabled: false
    labels: {}
  alerts:
    enabled: false
    labels: {}

# Enough for 5,000 nodes; see docs/performance.md. The limit leaves room for many very large reviews at once.
resources:
  requests: {cpu: 10m, memory: 32Mi}
  limits: {memory: 256Mi}

# An existing PriorityClass. Without one, the chart makes its own.
priorityClassName: ""
nodeSelector: {}
tolerations: []
podAnnotations: {}
# On OpenShift, set runAsUser and runAsGroup to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
