# No image is published. Build the Containerfile, push it to your registry, and name it here.
image:
  repository: localhost/spreadguard
  tag: "" # the chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicas: 2

# Set this where the API server cannot reach pod addresses, as on EKS with an overlay network. `helm test` shows whether it
# can. Each replica then needs a node of its own, with both ports free. See docs/install.md.
hostNetwork: false
ports:
  https: 8443
  metrics: 8080

# A policy file's contents; see docs/policy.md. A change restarts the pods.
# `rescue: {after: never}` also takes away rescue's permissions on pods.
policy: {}

rebalance:
  # Grants what namespaces labelled spreadguard.io/rebalance=true need: to change and evict pods. See docs/rebalancing.md.
  enabled: false

protectDrains:
  # Adds the webhook on evictions, and grants what namespaces labelled spreadguard.io/protect-drains=true need: to change
  # and evict pods. See docs/drains.md.
  enabled: false

fence:
  # Admission policies that keep the ServiceAccount to the writes that it needs, from Kubernetes 1.30. See docs/security.md.
  enabled: true

webhook:
  timeoutSeconds: 3
  # kube-system and spreadguard's own namespace are always excluded.
  excludedNamespaces: []
  # With false, match conditions keep away the pods that no rule could touch, such as plain Jobs'. They make the creation
  # of every other pod slower; see docs/performance.md.
  everyPod: true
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

audit:
  # A Deployment with a read-only account of its own, which audits the cluster and serves the result as metrics. It works
  # whether or not any namespace has opted in. See docs/reports.md.
  enabled: false
  every: 5m
  # The alert fires if there has been no complete audit for this long. Keep it well above `every`.
  staleAfter: 1h
  # Enough for 150,000 pods.
  resources:
    requests: {cpu: 10m, memory: 64Mi}
    limits: {memory: 512Mi}

metrics:
  # Both need the Prometheus Operator.
  serviceMonitor:
    enabled: false
    labels: {}
  alerts:
    enabled: false
    labels: {}

# Enough for 5,000 nodes; see docs/performance.md. The limit allows for many very large reviews at once.
# For rebalancing, and again for drain protection, request 1Mi more for each 1,000 pods in labelled namespaces.
resources:
  requests: {cpu: 10m, memory: 32Mi}
  limits: {memory: 256Mi}

# An existing PriorityClass. Without one, the chart makes its own.
priorityClassName: ""
nodeSelector: {}
tolerations: []
# For the webhook's replicas. They prefer different hypervisors, unless this has a podAntiAffinity of its own.
affinity: {}
podAnnotations: {}
# The image runs as user 65532. No user is named here, since OpenShift chooses its own.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
