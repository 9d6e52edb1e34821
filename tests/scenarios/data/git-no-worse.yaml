# The soft policy writes nothing that can hold a pod back. The control plays the manifests as they were.
bare_holds_too: true
parts:
  - &zones
    affinity:
      podAntiAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          - {topologyKey: topology.kubernetes.io/zone, labelSelector: {matchLabels: {app: $name}}}

scenarios:
  - name: one-node-full-one-away-one-tainted
    policy: soft
    mode: null
    nodes: [{name: worker, count: 5, cpu: 8}]
    workloads:
      - {name: api, replicas: 6, cpu: "1", spec: *zones}
      - {name: db, kind: StatefulSet, replicas: 5, cpu: "1", spec: *zones}
    steps:
      - fix
      - fill: {worker-2: 8}
      - lose: [worker-3]
      - taint: {worker-4: example.com/repair}
      - create
      - expect: {of: api, running: 6, fillers: 1}
      - expect: {of: db, running: 5}
