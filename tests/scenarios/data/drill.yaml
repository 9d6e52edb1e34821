# `drill` says what would happen. Then it is done, and the real scheduler has to agree.
bare_holds_too: true
parts:
  - &own {matchLabels: {app: $name}}
  - &one-per-node {affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, labelSelector: *own}]}}}
  - &zone-spread {maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule, labelSelector: *own}
  - &zones
    - {name: a, cpu: 8, labels: {topology.kubernetes.io/zone: a}}
    - {name: b, cpu: 8, labels: {topology.kubernetes.io/zone: b}}
    - {name: c, cpu: 8, labels: {topology.kubernetes.io/zone: c}}

scenarios:
  - name: a-safe-drain
    why: Everything fits elsewhere, and the budget lets it go one pod at a time.
    nodes: *zones
    workloads: [{name: web, replicas: 6, budget: {maxUnavailable: 1}}, {name: agent, kind: DaemonSet}]
    steps: [create, expect: {of: web, running: 6, stays: 2}, expect_drill: {drain: a-0}, drain: a-0, expect: {of: web, running: 6}]

  - name: a-drain-that-a-budget-blocks
    why: The budget has no slack.
    nodes: *zones
    workloads: [{name: web, replicas: 3, budget: {minAvailable: 3}, spec: {topologySpreadConstraints: [*zone-spread]}}]
    steps: [create, expect: {per_node: [1, 1, 1], stays: 2}, expect_drill: {drain: a-0, blocked: [web]}, expect_stuck: a-0]

  - name: a-drain-that-blocks-itself
    why: The first pod may go, but its replacement cannot run, so the budget never frees the second.
    nodes: *zones
    workloads: [{name: web, replicas: 6, budget: {maxUnavailable: 1}, spec: {topologySpreadConstraints: [*zone-spread]}}]
    steps:
      - create
      - expect: {per_node: [2, 2, 2], stays: 2}
      - add_nodes: [{name: d, cpu: 8, labels: {topology.kubernetes.io/zone: d}}]
      - fill: {d-0: 8}
      - expect_drill: {drain: a-0, pending: {web: 1}, blocked: [web]}
      - expect_stuck: a-0
      - expect: {running: 5, pending: 1}

  - name: a-zone-is-lost
    why: A dead zone still counts for a hard spread, a disk stays behind, and one rule has no node left. The rest recovers.
    nodes: *zones
    local_volumes: [b-0]
    workloads:
      - {name: capped, replicas: 6, spec: {topologySpreadConstraints: [*zone-spread]}}
      - {name: honouring, replicas: 6, spec: {topologySpreadConstraints: [{<<: *zone-spread, nodeTaintsPolicy: Honor}]}}
      - {name: apart, kind: StatefulSet, replicas: 3, spec: *one-per-node}
      - {name: database, kind: StatefulSet, replicas: 1, local_volume: true}
      - {name: plain, replicas: 3}
    steps:
      - create
      - expect: {together: true, running: 19, stays: 2}
      - expect_drill: {lose: topology.kubernetes.io/zone=b, pending: {capped: 2, apart: 1, database: 1}}
      - lose: [b-0]
      - expect: {of: capped, running: 4, pending: 2}
      - expect: {of: apart, running: 2, pending: 1}
      - expect: {of: database, running: 0, pending: 1}
      - expect: {together: true, running: 15, pending: 4}

  - name: the-rest-has-no-room
    why: Other namespaces' pods count, and so does an init container that asks for more than the pod's containers.
    nodes: *zones
    workloads:
      - name: heavy
        replicas: 2
        spec:
          nodeSelector: {kubernetes.io/os: linux}
          initContainers: [{name: warm-up, image: none, resources: {requests: {cpu: "3"}}}]
    steps:
      - cordon: b-0
      - cordon: c-0
      - create
      - expect: {per_node: [2]}
      - fill: {b-0: 4, c-0: 6}
      - uncordon: b-0
      - uncordon: c-0
      - expect_drill: {lose: kubernetes.io/hostname=a-0, pending: {heavy: 1}}
      - lose: [a-0]
      - expect: {running: 1, pending: 1}

  - name: one-full-one-away-one-tainted
    why: Only one other node can take a pod, and it has room for one of the two.
    nodes: [{name: worker, count: 5, cpu: 4}]
    workloads: [{name: web, replicas: 3, cpu: "2"}]
    steps:
      - fill: {worker-2: 4}
      - cordon: worker-3
      - taint: {worker-4: example.com/reserved}
      - cordon: worker-1
      - create
      - expect: {per_node: [2], pending: 1}
      - uncordon: worker-1
      - expect: {per_node: [2, 1]}
      - expect_drill: {drain: worker-0, pending: {web: 1}}
      - drain: worker-0
      - expect: {running: 2, pending: 1, stays: 2}
