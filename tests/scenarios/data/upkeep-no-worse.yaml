# Where nothing can be gained, rebalancing does what the bare cluster does: nothing.
bare_holds_too: true
parts:
  - &own {matchLabels: {app: $name}}
  - &apart
    topologySpreadConstraints: [{maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: ScheduleAnyway, labelSelector: *own}]

scenarios:
  - name: one-node-full-one-away-one-tainted
    why: Four empty nodes, and none of them is a place to go.
    policy: {rebalance: {after: 2s}}
    nodes:
      - {name: worker, count: 4, cpu: 8}
      - {name: reserved, taints: [{key: example.com/reserved, effect: NoSchedule}]}
    workloads:
      - {name: api, replicas: 3, cpu: "1", spec: *apart}
      - {name: db, kind: StatefulSet, replicas: 3, cpu: "1", high_priority: true, spec: *apart}
    steps:
      - fill: {worker-1: 8}
      - cordon: worker-2
      - lose: [worker-3]
      - create
      - expect: {per_node: [3]}
      - rebalance: "true"
      - expect: {per_node: [3], removed_at_most: 0, fillers: 1, stays: 10}
      - scale: 2
      - expect: {per_node: [2], removed_at_most: 1, fillers: 1, stays: 6}
