# A drill admits each replacement as the webhook would, and knows what rescue would do.
parts:
  - &own {matchLabels: {app: $name}}
  - &zone-spread {topologySpreadConstraints: [{maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule, labelSelector: *own}]}

scenarios:
  - name: a-remedy-gives-way
    why: The hard remedy counts the full node, so the replacement is rescued, and then runs.
    nodes: [{name: worker, count: 3, cpu: 4}]
    workloads: [{name: api, replicas: 3, spec: *zone-spread}]
    steps:
      - create
      - expect: {per_node: [1, 1, 1]}
      - add_nodes: [{name: full, cpu: 4}]
      - fill: {full-0: 4}
      - expect_drill: {drain: worker-0}
      - drain: worker-0
      - expect: {per_node: [2, 1]}

  - name: the-namespace-has-opted-out
    why: The running pods have a remedy, and their replacements would not.
    nodes: [{name: worker, count: 3}]
    workloads: [{name: api, replicas: 3, spec: *zone-spread}]
    steps:
      - create
      - expect: {per_node: [1, 1, 1]}
      - mode: null
      - expect_drill: {drain: worker-0, pending: {api: 1}}
      - drain: worker-0
      - expect: {running: 2, pending: 1, stays: 2}

  - name: a-member-waits-for-its-node
    why: That is the one long wait, and the drill does not hide it.
    nodes: [{name: worker, count: 3}]
    workloads: [{name: db, kind: StatefulSet, replicas: 3, spec: *zone-spread}]
    steps:
      - create
      - expect: {per_node: [1, 1, 1], stays: 2}
      - expect_drill: {drain: worker-0, pending: {db: 1}}
      - drain: worker-0
      - expect: {running: 2, pending: 1, stays: 6}
