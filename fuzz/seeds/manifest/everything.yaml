kind: List
items:
  - apiVersion: batch/v1
    kind: CronJob
    metadata: {name: report, labels: &own {app: api, version: 1.10}}
    spec:
      jobTemplate:
        spec:
          parallelism: 4
          template: &template
            metadata: {labels: {<<: *own}, annotations: {spreadguard.io/merge-terms: always}}
            spec:
              tolerations: [{key: gpu, operator: Exists}]
              topologySpreadConstraints:
                - {maxSkew: 2, minDomains: 3, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: *own}}
                - {maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: DoNotSchedule}
---
apiVersion: argoproj.io/v1alpha1
kind: Rollout
metadata: {name: api}
spec:
  replicas: 2
  strategy: {canary: {maxSurge: 25%, maxUnavailable: 0}}
  selector: {matchExpressions: [{key: app, operator: In, values: [api]}]}
  template:
    metadata: {labels: {app: api}}
    spec:
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/arch, labelSelector: {matchLabels: {app: api}}}]
