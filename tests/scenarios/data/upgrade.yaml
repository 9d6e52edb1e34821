# `drill --upgrade` says whether every node can be drained and put back in turn. Then it is done.
parts:
  - &own {matchLabels: {app: $name}}
  - &one-per-node {affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, labelSelector: *own}]}}}
  - &workers [{name: worker, count: 3, cpu: 4}]
  - &one-at-a-time {maxUnavailable: 1}
  - &etcd {name: etcd, kind: StatefulSet, replicas: 3, spec: *one-per-node}

scenarios:
  - name: replicas-wait-for-their-nodes
    why: A drain alone leaves a pod of each Pending. The node comes back, and nothing was ever down.
    mode: null
    nodes: *workers
    local_volumes: [worker-0, worker-1, worker-2]
    workloads: [{<<: *etcd, local_volume: true, budget: *one-at-a-time}, {name: api, replicas: 3, budget: *one-at-a-time, spec: *one-per-node}]
    steps:
      - create
      - expect: {per_node: [1, 1, 1], within: 20, stays: 2}
      - expect_upgrade: {flags: --replace, verdict: unsafe}
      - expect_upgrade: {verdict: safe, service: {etcd: reduced, api: reduced}, nodes_to_add: 0}
      - upgrade
      - expect: {per_node: [1, 1, 1]}

  - name: no-room-for-a-node-s-pods
    why: The first replacement waits, so the budget holds the second. One more node is enough.
    mode: null
    nodes: *workers
    workloads: [{name: api, replicas: 9, cpu: 1200m, budget: *one-at-a-time}]
    steps:
      - create
      - expect: {per_node: [3, 3, 3], stays: 2}
      - expect_upgrade: {verdict: unsafe, blocked: [api], nodes_to_add: 1}
      - expect_upgrade: {flags: --add-node worker-0, verdict: safe}
      - expect_upgrade: {flags: --replace --surge 1, verdict: safe}
      - expect_stuck: worker-0
      - uncordon: worker-0
      - add_nodes: [{name: extra, cpu: 4}]
      - expect: {running: 9, stays: 2}
      - expect_upgrade: {verdict: safe}
      - upgrade
      - expect: {running: 9}

  - name: two-nodes-at-once
    why: With no budget, nothing holds the second member.
    mode: null
    nodes: *workers
    workloads: [*etcd]
    steps:
      - create
      - expect: {per_node: [1, 1, 1], stays: 2}
      - expect_upgrade: {verdict: safe}
      - expect_upgrade: {flags: --at-once 2, verdict: unsafe, service: {etcd: no-quorum}}

  - name: a-pool-of-its-own
    why: The other pool's budget is no concern of this upgrade.
    mode: null
    nodes: [{name: web, count: 2, labels: {pool: web}}, {name: db, labels: {pool: db}}]
    workloads:
      - {name: api, replicas: 2, budget: *one-at-a-time, spec: {nodeSelector: {pool: web}}}
      - {name: store, replicas: 1, budget: {minAvailable: 1}, spec: {nodeSelector: {pool: db}}}
    steps:
      - create
      - expect: {together: true, running: 3, stays: 2}
      - expect_upgrade: {verdict: unsafe, blocked: [store], nodes_to_add: 0}
      - expect_upgrade: {flags: --selector pool=web, verdict: safe}
      - upgrade: [web-0, web-1]
      - expect_stuck: db-0

  - name: a-pair-with-no-budget-on-one-node
    why: It finishes, with a short outage.
    mode: null
    nodes: [{name: old}]
    workloads: [{name: api, replicas: 2}]
    steps:
      - create
      - expect: {per_node: [2], stays: 2}
      - add_nodes: [{name: new}]
      - expect_upgrade: {verdict: disruptive, service: {api: down}}
      - upgrade
      - expect: {running: 2}

  - name: the-only-other-node-is-full
    why: A replacement waits for its own node, and the PDB holds its sibling there for ever.
    mode: null
    nodes: [{name: old, cpu: 4}]
    workloads: [{name: api, replicas: 2, cpu: "1", budget: *one-at-a-time}]
    steps:
      - create
      - expect: {per_node: [2], stays: 2}
      - add_nodes: [{name: full, cpu: 4}]
      - fill: {full-0: 4}
      - expect_upgrade: {flags: --selector kubernetes.io/hostname=old-0, verdict: unsafe, blocked: [api], nodes_to_add: 1}
      - expect_stuck: old-0

  - name: the-other-nodes-are-away-or-tainted
    why: Neither takes a pod. With the cordon lifted, the same upgrade works.
    mode: null
    nodes: [{name: old, cpu: 4}]
    workloads: [{name: api, replicas: 2, budget: *one-at-a-time}]
    steps:
      - create
      - expect: {per_node: [2], stays: 2}
      - add_nodes: [{name: away}, {name: tainted}, {name: lost}]
      - cordon: away-0
      - taint: {tainted-0: example.com/reserved}
      - lose: [lost-0]
      - expect_upgrade: {verdict: unsafe, blocked: [api], nodes_to_add: 1}
      - expect_stuck: old-0
      - uncordon: away-0
      - expect: {running: 2, stays: 2}
      - uncordon: old-0
      - expect_upgrade: {verdict: safe}
      - upgrade
      - expect: {running: 2, never_fewer: 1}

  - name: a-replacement-that-never-becomes-ready
    why: No drill foresees it. Once it is there, the PDB holds the others, and no node would help.
    mode: null
    nodes: *workers
    workloads: [{name: api, replicas: 3, budget: *one-at-a-time, spec: *one-per-node}]
    steps:
      - create
      - expect: {per_node: [1, 1, 1], stays: 2}
      - break_new_pods: {ready_for: 0}
      - delete_one_on: worker-0
      - expect: {running: 3, stays: 2}
      - expect_upgrade: {verdict: unsafe, blocked: [api], nodes_to_add: 0}
      - expect_stuck: worker-1

  - name: with-remedies
    why: Each member has a hard remedy and a node of its own, and waits for that node.
    nodes: *workers
    workloads:
      - name: etcd
        kind: StatefulSet
        replicas: 3
        budget: *one-at-a-time
        spec: {affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: topology.kubernetes.io/zone, labelSelector: *own}]}}}
    steps:
      - create
      - expect: {per_node: [1, 1, 1], stays: 2}
      - expect_upgrade: {verdict: safe, service: {etcd: reduced}}
      - upgrade
      - expect: {per_node: [1, 1, 1], never_fewer: 2}
