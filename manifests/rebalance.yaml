# Generated from the chart by manifests/generate. Edit the chart, not this file.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: spreadguard-upkeep
  labels:
    app.kubernetes.io/name: spreadguard
    app.kubernetes.io/instance: "spreadguard"
rules:
  # `patch` is for deletion costs, for detaching a pod, and for the dry run that shows whether the webhook is called.
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, patch]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [""], resources: [nodes], verbs: [get]}
  # Whether a pod that is detached would still serve.
  - {apiGroups: [""], resources: [services], verbs: [list]}
  # Whether an operator's set lacks a member.
  - {apiGroups: [core.strimzi.io], resources: [strimzipodsets], verbs: [get]}
  - {apiGroups: [postgresql.cnpg.io], resources: [clusters], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: spreadguard-upkeep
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
  name: spreadguard-upkeep
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  namespace: "spreadguard"
  name: spreadguard-upkeep
  labels:
    app.kubernetes.io/name: spreadguard
    app.kubernetes.io/instance: "spreadguard"
rules:
  # RBAC cannot limit `create` to one name.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [spreadguard], verbs: [get, patch]}
  - {apiGroups: [""], resources: [configmaps], verbs: [create]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [spreadguard-moves], verbs: [get, list, watch, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  namespace: "spreadguard"
  name: spreadguard-upkeep
  labels:
    app.kubernetes.io/name: spreadguard
    app.kubernetes.io/instance: "spreadguard"
subjects:
  - kind: ServiceAccount
    name: spreadguard
    namespace: "spreadguard"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: spreadguard-upkeep
