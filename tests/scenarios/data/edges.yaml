# Other sizes and spellings, and rules that meet each other.
parts:
  - &own {matchLabels: {app: $name}}
  - &zone topology.kubernetes.io/zone
  - &hard {maxSkew: 1, topologyKey: *zone, whenUnsatisfiable: DoNotSchedule, labelSelector: *own}
  - &one-per-zone {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: *zone, labelSelector: *own}]}
  - &uneven [{name: big, cpu: 256}, {name: small, count: 2, cpu: 8}]

scenarios:
  - name: region-falls-back-to-bare-zone
    why: The nodes' only failure domain is a label called zone. With discovery off, that is taken at its word.
    policy: {topology: {discover: false}}
    nodes: [{name: a, count: 3, labels: {zone: a}}, {name: b, labels: {zone: b}}]
    workloads:
      - {name: web, replicas: 6, spec: {topologySpreadConstraints: [{<<: *hard, topologyKey: failure-domain.beta.kubernetes.io/region}]}}
    steps: [create, expect: {per: {zone: [3, 3]}}, restart, expect: {per: {zone: [3, 3]}}]

  - name: every-constraint-is-dead
    why: Three constraints want the two places that hostname has, and one of them counts a revision by matchLabelKeys.
    nodes: *uneven
    workloads:
      - name: web
        replicas: 6
        spec:
          topologySpreadConstraints:
            - {<<: *hard, whenUnsatisfiable: ScheduleAnyway}
            - {<<: *hard, matchLabelKeys: [pod-template-hash]}
            - {<<: *hard, topologyKey: topology.kubernetes.io/region}
    steps: [create, expect: {per_node: [2, 2, 2]}, restart, expect: {per_node: [2, 2, 2]}]

  - name: no-selector-on-a-missing-key
    why: Two faults in one constraint.
    nodes: *uneven
    workloads:
      - {name: web, replicas: 3, spec: {topologySpreadConstraints: [{maxSkew: 1, topologyKey: *zone, whenUnsatisfiable: DoNotSchedule}]}}
    steps: [create, expect: {per_node: [1, 1, 1]}]

  - name: a-working-zone-spread-is-not-jammed
    why: Even over zones of one and four nodes is not even over nodes, so a second hard rule would leave pods Pending.
    nodes: [{name: a, labels: {topology.kubernetes.io/zone: a}}, {name: b, count: 4, labels: {topology.kubernetes.io/zone: b}}]
    workloads:
      - name: web
        replicas: 6
        spec:
          topologySpreadConstraints: [*hard]
          affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: rack, labelSelector: *own}]}}
    steps: [create, expect: {per: {topology.kubernetes.io/zone: [3, 3]}}]

  - name: more-replicas-than-a-partial-key-has-room-for
    why: The author's term closes the second node of zone a. A hard spread would count it as empty, and cap the new node.
    nodes: [{name: a, count: 2, labels: {topology.kubernetes.io/zone: a}}, {name: b, labels: {topology.kubernetes.io/zone: b}}, {name: new}]
    workloads: [{name: api, replicas: 5, spec: {affinity: {podAntiAffinity: *one-per-zone}}}]
    steps: [create, expect: {per_node: [3, 1, 1]}]

  - name: a-soft-constraint-on-an-unknown-key-stays
    why: It would switch off a soft constraint of ours, so the preference is expressed as anti-affinity.
    nodes: *uneven
    workloads:
      - name: web
        replicas: 3
        cpu: "3"
        spec:
          topologySpreadConstraints: [{<<: *hard, topologyKey: rack, whenUnsatisfiable: ScheduleAnyway}]
          affinity:
            podAntiAffinity:
              preferredDuringSchedulingIgnoredDuringExecution: [{weight: 10, podAffinityTerm: {topologyKey: *zone, labelSelector: *own}}]
    steps: [create, expect: {per_node: [1, 1, 1]}]

  - name: a-joining-node-has-no-zone-yet
    why: Its cloud provider has yet to label it. The rule is healthy.
    nodes:
      - {name: a, labels: {topology.kubernetes.io/zone: a}}
      - {name: b, labels: {topology.kubernetes.io/zone: b}}
      - {name: new, taints: [{key: node.cloudprovider.kubernetes.io/uninitialized, value: "true", effect: NoSchedule}]}
    workloads: [{name: db, kind: StatefulSet, replicas: 2, spec: {affinity: {podAntiAffinity: *one-per-zone}}}]
    steps: [create, expect: {per_node: [1, 1], unchanged: true}]

  - name: soft-policy
    why: The small nodes have no room, and nothing waits for them.
    policy: soft
    nodes: [{name: big}, {name: tiny, count: 2, cpu: 1}]
    workloads: [{name: web, replicas: 3, cpu: "2", spec: {topologySpreadConstraints: [*hard]}}]
    steps: [create, expect: {per_node: [3]}]

  - name: many-replicas-still-part
    why: Above twenty the hard rule only stops one node taking them all, even against a preference to pack.
    nodes: [{name: worker, count: 2}]
    workloads:
      - name: api
        replicas: 30
        spec:
          affinity:
            podAntiAffinity: *one-per-zone
            podAffinity: &pack
              preferredDuringSchedulingIgnoredDuringExecution: [{weight: 100, podAffinityTerm: {topologyKey: kubernetes.io/hostname, labelSelector: *own}}]
    steps: [create, expect: {running: 30, domains: {kubernetes.io/hostname: 2}}]

  - name: high-priority-replicas-still-part
    why: With a domain for each, a pod that can preempt gets the same remedy as any other.
    nodes: [{name: worker, count: 3}]
    workloads: [{name: api, replicas: 3, high_priority: true, spec: {affinity: {podAntiAffinity: *one-per-zone, podAffinity: *pack}}}]
    steps: [create, expect: {per_node: [1, 1, 1]}]

  - name: a-pod-beyond-rescue-prefers-the-merged-nodes
    why: Nothing would replace it, so the merge is a preference, which is enough while those nodes have room.
    nodes: [{name: amd, cpu: 4, labels: {kubernetes.io/arch: amd64}}, {name: arm, cpu: 256, labels: {kubernetes.io/arch: arm64}}]
    workloads:
      - name: vm
        kind: Pod
        owner: {apiVersion: vm.example/v1, kind: Machine}
        replicas: 3
        cpu: "1"
        spec:
          affinity:
            nodeAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                nodeSelectorTerms:
                  - matchExpressions: [{key: kubernetes.io/os, operator: In, values: [linux]}]
                  - matchExpressions: [{key: kubernetes.io/arch, operator: In, values: [amd64]}]
    steps: [create, expect: {nodes: [amd-0]}]
