# More ways in which a fix could hold a pod back. The bare cluster runs every one of these pods.
bare_holds_too: true
parts:
  - &own {matchLabels: {app: $name}}
  - &zone topology.kubernetes.io/zone
  - &one-per-zone {affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: *zone, labelSelector: *own}]}}}
  - &members {name: db, kind: StatefulSet, replicas: 3, spec: *one-per-zone}
  - &linux-or-amd64
    affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
            - matchExpressions: [{key: kubernetes.io/os, operator: In, values: [linux]}]
            - matchExpressions: [{key: kubernetes.io/arch, operator: In, values: [amd64]}]

scenarios:
  - name: a-node-that-was-never-its-own
    why: No member has been on the cordoned node, so none waits for it, at first or on a restart.
    nodes: [{name: worker, count: 3}]
    workloads: [*members]
    steps: [cordon: worker-2, create, expect: {running: 3}, restart, expect: {running: 3}]

  - name: one-full-one-away-one-tainted
    why: Each kind of closed node at once, under each kind of owner.
    nodes: [{name: worker, count: 2}, {name: full, cpu: 50m}, {name: away}, {name: set-aside, taints: [{key: gpu, effect: NoSchedule}]}]
    workloads: [{<<: *members, replicas: 5}, {name: api, replicas: 5, spec: *one-per-zone}, {name: wide, replicas: 30, spec: *one-per-zone}]
    steps: [cordon: away-0, create, expect: {}, drain: worker-0, expect: {nodes: [worker-1]}]

  - name: a-long-ordered-start-beside-a-full-node
    why: If each member had to be rescued, the last would start over a minute late.
    nodes: [{name: worker, count: 2}, {name: full, cpu: 50m}]
    workloads: [{<<: *members, replicas: 20, ordered: true}]
    steps: [create, expect: {running: 20}]

  - name: uneven-room-evicts-no-bystander
    why: Two nodes have room for all eight, but not for half each.
    nodes: [{name: roomy}, {name: small, cpu: 2}, {name: busy, cpu: 4}]
    workloads: [{name: api, replicas: 8, cpu: "1", high_priority: true, spec: *one-per-zone}]
    steps: [fill: {busy-0: 4}, create, expect: {running: 8, fillers: 1}]

  - name: the-merged-nodes-are-full
    why: A merge can keep a pod down as surely as a spread, whether or not its owner would replace it.
    nodes: [{name: amd, cpu: 50m, labels: {kubernetes.io/arch: amd64}}, {name: arm, labels: {kubernetes.io/arch: arm64}}]
    workloads:
      - {name: web, replicas: 2, spec: *linux-or-amd64}
      - {name: vm, kind: Pod, owner: {apiVersion: vm.example/v1, kind: Machine}, replicas: 2, spec: *linux-or-amd64}
    steps: [create, expect: {nodes: [arm-0]}]

  - name: nodes-that-join-and-leave
    why: Their taints pass, so they make no zone unusable, and the one without a zone does not make the key partial.
    nodes:
      - {name: a, labels: {topology.kubernetes.io/zone: a}}
      - {name: b, labels: {topology.kubernetes.io/zone: b}}
      - {name: c, labels: {topology.kubernetes.io/zone: c}, taints: [{key: readiness.k8s.io/network, effect: NoSchedule}]}
      - {name: d, labels: {topology.kubernetes.io/zone: d}, taints: [{key: aws-node-termination-handler/spot-itn, effect: NoSchedule}]}
      - {name: new, taints: [{key: node.cluster.x-k8s.io/uninitialized, effect: NoSchedule}]}
    workloads:
      - {name: web, replicas: 2, spec: {topologySpreadConstraints: [{maxSkew: 1, topologyKey: *zone, whenUnsatisfiable: DoNotSchedule, labelSelector: *own}]}}
      - {<<: *members, replicas: 2}
    steps: [create, expect: {per_node: [1, 1], unchanged: true}]

  - name: a-selector-is-given-beside-a-full-node
    why: The author's constraint counted no pods, so it is the remedy that holds them back.
    nodes: [{name: worker, count: 2}, {name: full, cpu: 50m}]
    workloads: [{name: web, replicas: 4, spec: {topologySpreadConstraints: [{maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: DoNotSchedule}]}}]
    steps: [create, expect: {running: 4}]

  - name: lifting-a-cap-evicts-no-bystander
    why: With the tainted node no longer counted, the author's even count would be reached by preemption.
    nodes: [{name: roomy}, {name: busy, cpu: 3}, {name: set-aside, taints: [{key: gpu, effect: NoSchedule}]}]
    workloads:
      - name: api
        replicas: 4
        cpu: "1"
        high_priority: true
        spec: {topologySpreadConstraints: [{maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: DoNotSchedule, labelSelector: *own}]}
    steps: [fill: {busy-0: 2}, create, expect: {running: 2, pending: 2, fillers: 1}]
