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
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [UPDATE, DELETE], scope: "*"}
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/eviction], operations: [CREATE], scope: "*"}
  variables:
    - {name: costs, expression: "['controller.kubernetes.io/pod-deletion-cost', 'spreadguard.io/deletion-cost']"}
    - {name: before, expression: "oldObject.metadata.?annotations.orValue({})"}
    - {name: after, expression: "object.metadata.?annotations.orValue({})"}
    - {name: labels, expression: "has(namespaceObject.metadata.labels) ? namespaceObject.metadata.labels : {}"}
  validations:
    - message: spreadguard may delete only a pod that has its mark and no node
      reason: Forbidden
      expression: >-
        request.operation != 'DELETE' || (
          oldObject.spec.?nodeName.orValue('') == '' &&
          oldObject.metadata.?labels[?'spreadguard.io/remedy'].orValue('') == 'hard')
    - message: spreadguard may evict or annotate a pod only where the namespace enforces and asks for rebalancing
      reason: Forbidden
      expression: >-
        request.operation == 'DELETE' || (
          variables.labels[?'spreadguard.io/rebalance'].orValue('') == 'true' &&
          variables.labels[?'spreadguard.io/mode'].orValue('') == 'enforce')
    - message: spreadguard may change nothing in a pod but its deletion cost
      reason: Forbidden
      expression: >-
        request.operation != 'UPDATE' || (
          object.spec == oldObject.spec &&
          {{- range list "labels" "ownerReferences" "finalizers" "generateName" }}
          object.metadata.?{{ . }} == oldObject.metadata.?{{ . }} &&
          {{- end }}
          variables.before.all(key, key in variables.costs || key in variables.after) &&
          variables.after.all(key, key in variables.costs || (key in variables.before && variables.before[key] == variables.after[key])))
{{- include "spreadguard.fence" (list . "webhook") }}
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - apiGroups: [admissionregistration.k8s.io]
        apiVersions: [v1]
        resources: [mutatingwebhookconfigurations]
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
          {{- range list "clientConfig.?url" "clientConfig.?service" "rules" "failurePolicy" "matchPolicy" "namespaceSelector" "objectSelector" "sideEffects" "timeoutSeconds" "admissionReviewVersions" "reinvocationPolicy" "matchConditions" }}
          new.?{{ . }} == old.?{{ . }} &&
          {{- end }}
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
{{- end }}
