# The bare cluster passes every one of these, and so must a cluster with spreadguard at its defaults.
bare_holds_too: true
parts:
  - &own {matchLabels: {app: $name}}
  - &one-per-zone-rule
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: topology.kubernetes.io/zone, labelSelector: *own}]
  - &one-per-zone {affinity: *one-per-zone-rule}
  - &zone-spread {maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule, labelSelector: *own}
  - &workers [{name: worker, count: 3}]
  - &one-is-full [{name: worker, count: 2}, {name: full, cpu: 50m}]
  - &a {topology.kubernetes.io/zone: a}
  - &b {topology.kubernetes.io/zone: b}
  - &c {topology.kubernetes.io/zone: c}
  - &zones [{name: a, labels: *a}, {name: b, labels: *b}, {name: c, labels: *c}]
  - &system [{key: CriticalAddonsOnly, effect: NoSchedule}]

scenarios:
  - name: five-members-and-a-lost-node
    why: With a node gone, members must still be able to restart on the healthy ones.
    nodes: *workers
    workloads: [{name: db, kind: StatefulSet, replicas: 5, spec: *one-per-zone}]
    steps:
      - create
      - expect: {running: 5}
      - lose: [worker-0]
      - delete_one_on: worker-1
      - expect: {running: 5}

  - name: nine-members-through-a-node-upgrade
    why: Each member that waits holds up the drain behind its budget.
    nodes: *workers
    workloads: [{name: db, kind: StatefulSet, replicas: 9, budget: {maxUnavailable: 1}, spec: *one-per-zone}]
    steps: [create, expect: {running: 9}, upgrade: [worker-0, worker-1], expect: {running: 9}]

  - name: two-of-three-nodes-drained
    why: One member may wait for its node. A second would cost the quorum.
    nodes: *workers
    workloads: [{name: db, kind: StatefulSet, replicas: 3, spec: *one-per-zone}]
    steps: [create, expect: {running: 3}, drain: worker-0, drain: worker-1, expect: {at_least: 2}]

  - name: scale-up-beside-a-full-node
    why: The load has come now, and it comes again.
    nodes: *one-is-full
    workloads: [{name: api, replicas: 2, spec: *one-per-zone}]
    steps:
      - create
      - expect: {running: 2}
      - scale: 8
      - expect: {running: 8}
      - scale: 100
      - expect: {running: 100}

  - name: ordered-members-beside-a-full-node
    why: Members start one after the other, so their waits add up.
    nodes: *one-is-full
    workloads: [{name: db, kind: StatefulSet, ordered: true, replicas: 5, spec: *one-per-zone}]
    steps: [create, expect: {running: 5}]

  - name: rollout-with-no-room-for-the-surge
    why: Waiting cannot make room, since the old pod goes only once the new one runs.
    nodes: [{name: big}, {name: small, count: 2, cpu: 3}]
    workloads: [{name: api, replicas: 3, cpu: "2", spec: *one-per-zone}]
    steps: [create, expect: {running: 3}, restart, expect: {running: 3}]

  - name: rollout-on-partly-labelled-nodes
    why: The old pods' own rule closes the labelled nodes to the new ones.
    nodes: [{name: a, labels: *a}, {name: b, labels: *b}, {name: new}]
    workloads: [{name: api, replicas: 3, spec: *one-per-zone}]
    steps: [create, expect: {running: 3}, restart, expect: {running: 3}]

  - name: disks-on-two-of-three-nodes
    why: The empty node has nothing that the claim could bind to.
    nodes: *workers
    local_volumes: [worker-0, worker-0, worker-1, worker-1]
    workloads: [{name: db, kind: StatefulSet, replicas: 4, local_volume: true, spec: *one-per-zone}]
    steps: [create, expect: {running: 4}]

  - name: evenness-evicts-no-bystander
    why: The author asked for one replica in each domain, not for other people's pods to make way for an even count.
    nodes: [{name: worker, count: 2}, {name: busy, cpu: 4}]
    workloads: [{name: api, replicas: 8, cpu: "1", high_priority: true, spec: *one-per-zone}]
    steps: [fill: {busy-0: 3}, create, expect: {running: 8, fillers: 1}]

  - name: gated-beside-a-full-node
    why: A gate leaves the time of PodScheduled empty on Kubernetes 1.29, and too early on later releases.
    nodes: *one-is-full
    workloads: [{name: api, replicas: 3, spec: {affinity: *one-per-zone-rule, schedulingGates: [{name: example.com/quota}]}}]
    steps: [create, ungate: 15, expect: {running: 3}]

  - name: maintenance-taint-and-min-domains
    why: The author's rule works. The tainted zone is not empty, and without it minDomains would be unmet.
    nodes: *zones
    workloads: [{name: api, replicas: 6, spec: {topologySpreadConstraints: [{<<: *zone-spread, minDomains: 3}]}}]
    steps:
      - create
      - expect: {per_node: [2, 2, 2]}
      - taint: {c-0: maintenance}
      - delete_one_on: a-0
      - expect: {per_node: [2, 2, 2]}

  - name: maintenance-taint-and-a-full-node
    why: Pods on tainted nodes still count for their zone.
    nodes: *zones
    workloads: [{name: api, replicas: 6, spec: {topologySpreadConstraints: [*zone-spread]}}]
    steps:
      - create
      - expect: {per_node: [2, 2, 2]}
      - add_nodes: [{name: full, cpu: 50m, labels: *a}]
      - taint: {a-0: maintenance, c-0: maintenance}
      - scale: 7
      - expect: {per_node: [3, 2, 2]}

  - name: pending-asks-the-autoscaler
    why: The Pending pods are what makes Karpenter start nodes in the other zones.
    nodes:
      - {name: system-a, labels: *a, taints: *system}
      - {name: system-b, labels: *b, taints: *system}
      - {name: system-c, labels: *c, taints: *system}
      - {name: bought-a, labels: {<<: *a, karpenter.sh/nodepool: default}}
    workloads: [{name: api, replicas: 3, spec: {topologySpreadConstraints: [*zone-spread]}}]
    steps:
      - create
      - expect: {running: 1, pending: 2, unchanged: true, stays: 12}
      - add_nodes:
          - {name: bought-b, labels: {<<: *b, karpenter.sh/nodepool: default}}
          - {name: bought-c, labels: {<<: *c, karpenter.sh/nodepool: default}}
      - expect: {per_node: [1, 1, 1]}

  - name: a-preference-buys-no-nodes
    why: Karpenter takes a soft hostname spread as hard, and can open another zone by itself.
    nodes: [{name: bought, count: 2, labels: {<<: *a, karpenter.sh/nodepool: default}}]
    workloads:
      - name: api
        replicas: 6
        spec:
          affinity:
            podAntiAffinity:
              preferredDuringSchedulingIgnoredDuringExecution:
                - {weight: 100, podAffinityTerm: {topologyKey: topology.kubernetes.io/zone, labelSelector: *own}}
    steps: [create, expect: {running: 6, unchanged: true}]

  - name: everywhere-but-there-or-else-here
    why: An exclusion beside a positive term is often a real OR. Merged, the proxy would leave every worker.
    nodes:
      - {name: control, labels: {node-role.kubernetes.io/control-plane: ""}}
      - {name: worker, count: 2}
      - {name: edge, labels: {example.com/converted: "true"}}
    workloads:
      - name: proxy
        kind: DaemonSet
        spec:
          affinity:
            nodeAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                nodeSelectorTerms:
                  - matchExpressions: [{key: example.com/converted, operator: NotIn, values: ["true"]}]
                  - matchExpressions: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]
    steps: [create, expect: {nodes: [control-0, worker-0, worker-1], unchanged: true}]
