# Generated from the chart by manifests/generate. Edit the chart, not this file.
---
# Here, and not with rebalancing's other permissions, because only the fence keeps it to dry runs.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: spreadguard-dry-run
  labels:
    app.kubernetes.io/name: spreadguard
    app.kubernetes.io/instance: "spreadguard"
rules:
  - {apiGroups: [""], resources: [pods], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: spreadguard-dry-run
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
  name: spreadguard-dry-run
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: spreadguard-pods
  labels:
    app.kubernetes.io/name: spreadguard
    app.kubernetes.io/instance: "spreadguard"
spec:
  failurePolicy: Fail
  matchConditions:
    - name: only-spreadguard
      expression: request.userInfo.username == 'system:serviceaccount:spreadguard:spreadguard'
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE, UPDATE, DELETE], scope: "*"}
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/eviction], operations: [CREATE], scope: "*"}
  variables:
    - {name: costs, expression: "['controller.kubernetes.io/pod-deletion-cost', 'spreadguard.io/deletion-cost']"}
    - {name: marks, expression: "['spreadguard.io/held-since', 'spreadguard.io/let-go-at']"}
    - {name: before, expression: "oldObject.metadata.?annotations.orValue({})"}
    - {name: after, expression: "object.metadata.?annotations.orValue({})"}
    - {name: labels, expression: "has(namespaceObject.metadata.labels) ? namespaceObject.metadata.labels : {}"}
    - name: protectsDrains
      expression: variables.labels[?'spreadguard.io/protect-drains'].orValue('') == 'true' && variables.labels[?'spreadguard.io/mode'].orValue('') == 'enforce'
    - name: rebalances
      expression: variables.labels[?'spreadguard.io/rebalance'].orValue('') == 'true' && variables.labels[?'spreadguard.io/mode'].orValue('') == 'enforce'
    - name: changesOnlyCosts
      expression: >-
        variables.before.all(key, key in variables.costs || key in variables.after) &&
        variables.after.all(key, key in variables.costs || (key in variables.before && variables.before[key] == variables.after[key]))
    - name: changesOnlyMarks
      expression: >-
        variables.before.all(key, key in variables.marks || key in variables.after) &&
        variables.after.all(key, key in variables.marks || (key in variables.before && variables.before[key] == variables.after[key]))
    - name: setsAMark
      expression: variables.marks.exists(key, key in variables.after && variables.before[?key] != variables.after[?key])
    - name: keepsItsOwner
      expression: object.metadata.?labels == oldObject.metadata.?labels && object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences
    # Detaching a pod and taking it back are one change, in its two directions.
    - {name: isReturning, expression: "object.metadata.?labels[?'pod-template-hash'].hasValue()"}
    - {name: attached, expression: "variables.isReturning ? dyn(object.metadata) : dyn(oldObject.metadata)"}
    - {name: detached, expression: "variables.isReturning ? dyn(oldObject.metadata) : dyn(object.metadata)"}
    - {name: attachedLabels, expression: "variables.attached.?labels.orValue({})"}
    - {name: detachedLabels, expression: "variables.detached.?labels.orValue({})"}
    - {name: attachedOwners, expression: "variables.attached.?ownerReferences.orValue([])"}
    - {name: detachedOwners, expression: "variables.detached.?ownerReferences.orValue([])"}
    - name: isDetachedOrGivenBack
      expression: >-
        variables.changesOnlyMarks &&
        'pod-template-hash' in variables.attachedLabels && !('pod-template-hash' in variables.detachedLabels) &&
        variables.attachedLabels.size() == variables.detachedLabels.size() + 1 &&
        variables.detachedLabels.all(key, key in variables.attachedLabels && variables.attachedLabels[key] == variables.detachedLabels[key]) &&
        variables.attachedOwners.exists(owner, owner.?controller.orValue(false) && owner.apiVersion == 'apps/v1' && owner.kind == 'ReplicaSet' &&
          owner.name.endsWith('-' + variables.attachedLabels['pod-template-hash']) && variables.attached.?generateName.orValue('') == owner.name + '-') &&
        !variables.detachedOwners.exists(owner, owner.?controller.orValue(false)) &&
        variables.attachedOwners.size() == variables.detachedOwners.size() &&
        variables.attachedOwners.all(one, variables.detachedOwners.exists(other,
          [one.uid, one.apiVersion, one.kind, one.name] == [other.uid, other.apiVersion, other.kind, other.name] &&
          one.?blockOwnerDeletion == other.?blockOwnerDeletion)) &&
        variables.detachedOwners.all(one, variables.attachedOwners.exists(other,
          [one.uid, one.apiVersion, one.kind, one.name] == [other.uid, other.apiVersion, other.kind, other.name] &&
          one.?blockOwnerDeletion == other.?blockOwnerDeletion))
  validations:
    - message: spreadguard may delete only a pod that has its mark and no node
      reason: Forbidden
      expression: >-
        request.operation != 'DELETE' || (
          oldObject.spec.?nodeName.orValue('') == '' &&
          oldObject.metadata.?labels[?'spreadguard.io/remedy'].orValue('') == 'hard')
    - message: spreadguard may create a pod only as a dry run
      reason: Forbidden
      expression: request.operation != 'CREATE' || request.?subResource.orValue('') == 'eviction' || request.?dryRun.orValue(false)
    - message: spreadguard may touch a pod only where the namespace enforces and asks for rebalancing or drain protection
      reason: Forbidden
      expression: >-
        request.operation != 'CREATE' || variables.rebalances ||
        (variables.protectsDrains && request.?subResource.orValue('') == 'eviction')
    # A pod has to be given back, and have its marks taken off, after the label has gone too.
    - message: spreadguard may touch a pod only where the namespace enforces and asks for rebalancing or drain protection
      reason: Forbidden
      expression: >-
        request.operation != 'UPDATE' ||
        (variables.protectsDrains && variables.changesOnlyMarks) ||
        (!variables.setsAMark && (
          variables.rebalances ||
          (variables.isReturning && variables.isDetachedOrGivenBack) ||
          (variables.keepsItsOwner && variables.changesOnlyMarks && variables.before != variables.after)))
    - message: spreadguard may only change a pod's deletion cost, mark it as held or let go, detach it from its ReplicaSet, or give it back
      reason: Forbidden
      expression: >-
        request.operation != 'UPDATE' || (
          object.spec == oldObject.spec &&
          object.metadata.?finalizers == oldObject.metadata.?finalizers &&
          object.metadata.?generateName == oldObject.metadata.?generateName &&
          (variables.isDetachedOrGivenBack || (variables.keepsItsOwner && (variables.changesOnlyCosts || variables.changesOnlyMarks))))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: spreadguard-webhook
  labels:
    app.kubernetes.io/name: spreadguard
    app.kubernetes.io/instance: "spreadguard"
spec:
  failurePolicy: Fail
  matchConditions:
    - name: only-spreadguard
      expression: request.userInfo.username == 'system:serviceaccount:spreadguard:spreadguard'
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - apiGroups: [admissionregistration.k8s.io]
        apiVersions: [v1]
        resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
        resourceNames: [spreadguard]
        operations: [UPDATE]
        scope: "*"
  validations:
    - message: spreadguard may change nothing in its webhook configuration but the caBundle
      reason: Forbidden
      expression: >-
        object.metadata.?labels == oldObject.metadata.?labels &&
        object.metadata.?annotations == oldObject.metadata.?annotations &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        object.?webhooks.orValue([]).size() == oldObject.?webhooks.orValue([]).size() &&
        object.?webhooks.orValue([]).all(new, oldObject.webhooks.exists(old,
          new.?clientConfig.?url == old.?clientConfig.?url &&
          new.?clientConfig.?service == old.?clientConfig.?service &&
          new.?rules == old.?rules &&
          new.?failurePolicy == old.?failurePolicy &&
          new.?matchPolicy == old.?matchPolicy &&
          new.?namespaceSelector == old.?namespaceSelector &&
          new.?objectSelector == old.?objectSelector &&
          new.?sideEffects == old.?sideEffects &&
          new.?timeoutSeconds == old.?timeoutSeconds &&
          new.?admissionReviewVersions == old.?admissionReviewVersions &&
          new.?matchConditions == old.?matchConditions &&
          dyn(new).?reinvocationPolicy == dyn(old).?reinvocationPolicy &&
          new.name == old.name))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: spreadguard-own
  labels:
    app.kubernetes.io/name: spreadguard
    app.kubernetes.io/instance: "spreadguard"
spec:
  failurePolicy: Fail
  matchConditions:
    - name: only-spreadguard
      expression: request.userInfo.username == 'system:serviceaccount:spreadguard:spreadguard'
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: "spreadguard"}
    objectSelector: {}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [secrets, configmaps], operations: [CREATE], scope: "*"}
      - {apiGroups: [coordination.k8s.io], apiVersions: [v1], resources: [leases], operations: [CREATE], scope: "*"}
  validations:
    - message: spreadguard may create only its own Secret, ConfigMap and Lease
      reason: Forbidden
      expression: >-
        object.metadata.name == {'secrets': 'spreadguard-tls', 'configmaps': 'spreadguard-moves', 'leases': 'spreadguard'}[request.resource.resource]
    # Kubernetes would fill one of another type with a ServiceAccount's token.
    - message: spreadguard's Secret must be of type kubernetes.io/tls
      reason: Forbidden
      expression: request.resource.resource != 'secrets' || dyn(object).type == 'kubernetes.io/tls'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: spreadguard-pods
  labels:
    app.kubernetes.io/name: spreadguard
    app.kubernetes.io/instance: "spreadguard"
spec:
  policyName: spreadguard-pods
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: spreadguard-webhook
  labels:
    app.kubernetes.io/name: spreadguard
    app.kubernetes.io/instance: "spreadguard"
spec:
  policyName: spreadguard-webhook
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: spreadguard-own
  labels:
    app.kubernetes.io/name: spreadguard
    app.kubernetes.io/instance: "spreadguard"
spec:
  policyName: spreadguard-own
  validationActions: [Deny]
