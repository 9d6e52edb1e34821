# Generated from the chart by manifests/generate. Edit the chart, not this file.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: spreadguard-drains
  labels:
    app.kubernetes.io/name: spreadguard
    app.kubernetes.io/instance: "spreadguard"
rules:
  # `patch` is for marking a pod as held or let go, and for detaching it.
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, patch]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [""], resources: [nodes], verbs: [get]}
  # Whether a pod that is detached would still serve.
  - {apiGroups: [""], resources: [services], verbs: [list]}
  # Whether an operator's set lacks a member.
  - {apiGroups: [core.strimzi.io], resources: [strimzipodsets], verbs: [get]}
  - {apiGroups: [postgresql.cnpg.io], resources: [clusters], verbs: [get]}
  # With these watches, most evictions are judged without a request.
  - {apiGroups: [apps], resources: [deployments, statefulsets], verbs: [list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  # Its own caBundle.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [spreadguard]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: spreadguard-drains
  labels:
    app.kubernetes.io/name: spreadguard
    app.kubernetes.io/instance: "spreadguard"
subjects:
  - kind: ServiceAccount
    name: spreadguard
    namespace: "spreadguard"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: spreadguard-drains
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: spreadguard
  labels:
    app.kubernetes.io/name: spreadguard
    app.kubernetes.io/instance: "spreadguard"
  annotations:
    admissions.enforcer/disabled: "true"
webhooks:
  - name: evict.spreadguard.io
    admissionReviewVersions: [v1]
    failurePolicy: Ignore
    # spreadguard gives up after four seconds, and allows the eviction.
    timeoutSeconds: 5
    sideEffects: NoneOnDryRun
    clientConfig:
      service:
        name: spreadguard
        namespace: "spreadguard"
        path: /evict
    namespaceSelector:
      matchExpressions:
        - {key: spreadguard.io/mode, operator: Exists}
        - {key: spreadguard.io/protect-drains, operator: In, values: ["true"]}
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","spreadguard"]
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/eviction], operations: [CREATE], scope: "*"}
