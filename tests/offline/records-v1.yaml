# `spreadguard.io/applied` records of version 1, each with the spec that it was stored beside and the one it undoes to.
kind: Pod
written:
  topologySpreadConstraints:
    - &soft-zone {maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: ScheduleAnyway, labelSelector: &own {matchLabels: {app: api}}}
    - &hard-zone {maxSkew: 2, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule, labelSelector: *own}
stored:
  topologySpreadConstraints:
    - &hard-host {maxSkew: 2, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: DoNotSchedule, nodeTaintsPolicy: Honor, labelSelector: *own}
    - &soft-host {maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: ScheduleAnyway, labelSelector: *own}
  affinity:
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution: [&term {topologyKey: kubernetes.io/hostname, labelSelector: *own}]
      preferredDuringSchedulingIgnoredDuringExecution: [&weighted {weight: 100, podAffinityTerm: *term}]
record:
  version: 1
  findings: [{rule: dead-spread, problem: some problem, evidence: some evidence, fix: some fix}]
  hard: true
  edits:
    - replaceConstraint: {old: *hard-zone, new: *hard-host}
    - addConstraint: *soft-host
    - removeConstraint: {old: *soft-zone, index: 0}
    - addRequiredAntiAffinity: *term
    - addPreferredAntiAffinity: *weighted
---
kind: DaemonSet
written:
  nodeSelector: {disk: ssd}
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms: &split [{matchExpressions: [&a {key: a, operator: DoesNotExist}]}, {matchExpressions: [&b {key: b, operator: DoesNotExist}]}]
stored:
  nodeSelector: {disk: ssd, pool: a}
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms: &merged [{matchExpressions: [*a, *b]}]
record:
  version: 1
  findings: []
  hard: false
  edits:
    - mergeNodeTerms: {old: *split, new: *merged}
    - addNodeSelector: {key: pool, value: a}
