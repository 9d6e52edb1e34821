{{- /* What RBAC cannot say: which objects, and which of their fields, the ServiceAccount may write. */}}
{{- if and (ne (toString (.Values.fence).enabled) "false") (semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version) }}
{{- $name := include "spreadguard.name" . }}
{{- /* Server-side apply compares matchConstraints as a whole, so its defaults are written out. */}}
{{- include "spreadguard.fence" (list . "pods") }}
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
    {{- range $variable, $label := dict "rebalances" "rebalance" "protectsDrains" "protect-drains" }}
    - name: {{ $variable }}
      expression: variables.labels[?'spreadguard.io/{{ $label }}'].orValue('') == 'true' && variables.labels[?'spreadguard.io/mode'].orValue('') == 'enforce'
    {{- end }}
    {{- range $variable, $keys := dict "changesOnlyCosts" "costs" "changesOnlyMarks" "marks" }}
    - name: {{ $variable }}
      expression: >-
        variables.before.all(key, key in variables.{{ $keys }} || key in variables.after) &&
        variables.after.all(key, key in variables.{{ $keys }} || (key in variables.before && variables.before[key] == variables.after[key]))
    {{- end }}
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
        {{- range $pair := list (list "attachedOwners" "detachedOwners" " &&") (list "detachedOwners" "attachedOwners" "") }}
        variables.{{ index $pair 0 }}.all(one, variables.{{ index $pair 1 }}.exists(other,
          [one.uid, one.apiVersion, one.kind, one.name] == [other.uid, other.apiVersion, other.kind, other.name] &&
          one.?blockOwnerDeletion == other.?blockOwnerDeletion)){{ index $pair 2 }}
        {{- end }}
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
          {{- range list "finalizers" "generateName" }}
          object.metadata.?{{ . }} == oldObject.metadata.?{{ . }} &&
          {{- end }}
          (variables.isDetachedOrGivenBack || (variables.keepsItsOwner && (variables.changesOnlyCosts || variables.changesOnlyMarks))))
{{- include "spreadguard.fence" (list . "webhook") }}
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - apiGroups: [admissionregistration.k8s.io]
        apiVersions: [v1]
        resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
        resourceNames: [{{ $name }}]
        operations: [UPDATE]
        scope: "*"
  validations:
    - message: spreadguard may change nothing in its webhook configuration but the caBundle
      reason: Forbidden
      expression: >-
        {{- range list "labels" "annotations" "ownerReferences" "finalizers" }}
        object.metadata.?{{ . }} == oldObject.metadata.?{{ . }} &&
        {{- end }}
        object.?webhooks.orValue([]).size() == oldObject.?webhooks.orValue([]).size() &&
        object.?webhooks.orValue([]).all(new, oldObject.webhooks.exists(old,
          {{- range list "clientConfig.?url" "clientConfig.?service" "rules" "failurePolicy" "matchPolicy" "namespaceSelector" "objectSelector" "sideEffects" "timeoutSeconds" "admissionReviewVersions" "matchConditions" }}
          new.?{{ . }} == old.?{{ . }} &&
          {{- end }}
          {{- /* A validating webhook has no such field. */}}
          dyn(new).?reinvocationPolicy == dyn(old).?reinvocationPolicy &&
          new.name == old.name))
{{- include "spreadguard.fence" (list . "own") }}
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ .Release.Namespace | quote }}}
    objectSelector: {}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [secrets, configmaps], operations: [CREATE], scope: "*"}
      - {apiGroups: [coordination.k8s.io], apiVersions: [v1], resources: [leases], operations: [CREATE], scope: "*"}
  validations:
    - message: spreadguard may create only its own Secret, ConfigMap and Lease
      reason: Forbidden
      expression: >-
        object.metadata.name == {'secrets': '{{ $name }}-tls', 'configmaps': '{{ $name }}-moves', 'leases': '{{ $name }}'}[request.resource.resource]
    # Kubernetes would fill one of another type with a ServiceAccount's token.
    - message: spreadguard's Secret must be of type kubernetes.io/tls
      reason: Forbidden
      expression: request.resource.resource != 'secrets' || dyn(object).type == 'kubernetes.io/tls'
{{- if (.Values.rebalance).enabled }}
---
# Here, and not with rebalancing's other permissions, because only the fence keeps it to dry runs.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-dry-run
  labels:
    {{- include "spreadguard.labels" . | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}-dry-run
  labels:
    {{- include "spreadguard.labels" . | nindent 4 }}
subjects:
  - kind: ServiceAccount
    name: {{ $name }}
    namespace: {{ .Release.Namespace | quote }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $name }}-dry-run
{{- end }}
{{- end }}
