# A fix that is committed has to work with no webhook at all; and a policy for one namespace.
parts:
  - &own {matchLabels: {app: $name}}
  - &bare-metal [{name: worker, count: 3}, {name: control, taints: [{key: node-role.kubernetes.io/control-plane, effect: NoSchedule}]}]
  - &highly-available
    name: api
    replicas: 3
    labels: {tenant: one}
    spec:
      affinity:
        podAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - {weight: 100, podAffinityTerm: {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {tenant: one}}}}
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: topology.kubernetes.io/zone, labelSelector: *own}]

scenarios:
  - name: the-founding-bug-fixed-in-git
    why: It has to survive a surging rollout without the revision's literal hash.
    mode: null
    nodes: *bare-metal
    workloads: [{<<: *highly-available, copies: 3}, {<<: *highly-available, name: etcd, kind: StatefulSet}]
    steps: [fix, create, expect: {per_node: [1, 1, 1]}, restart, expect: {per_node: [1, 1, 1]}, scale: 7, expect: {per_node: [3, 2, 2]}]

  - name: a-dead-spread-fixed-in-git
    why: As written, all nine stay Pending.
    mode: null
    nodes: *bare-metal
    workloads:
      - {name: web, replicas: 9, spec: {topologySpreadConstraints: [{maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule, labelSelector: *own}]}}
    steps: [fix, create, expect: {per_node: [3, 3, 3]}, restart, expect: {per_node: [3, 3, 3]}]

  - name: split-terms-fixed-in-git
    why: This also ends the drift that a merged DaemonSet shows.
    mode: null
    nodes:
      - {name: master, labels: {node-role.kubernetes.io/master: ""}}
      - {name: worker, count: 2, labels: {node-role.kubernetes.io/worker: ""}}
      - {name: infra}
    workloads:
      - name: discovery
        kind: DaemonSet
        spec:
          affinity:
            nodeAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                nodeSelectorTerms:
                  - matchExpressions: [{key: node-role.kubernetes.io/master, operator: DoesNotExist}]
                  - matchExpressions: [{key: node-role.kubernetes.io/worker, operator: Exists}]
    steps: [fix, create, expect: {nodes: [worker-0, worker-1]}]

  - name: a-deadlock-fixed-in-git
    why: Admission can only warn of this one, since it never changes a Deployment.
    mode: null
    nodes: [{name: worker, count: 3}]
    workloads:
      - name: proxy
        replicas: 3
        strategy: {}
        spec: {affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, labelSelector: *own}]}}}
    steps: [fix, create, expect: {running: 3}, restart, expect: {per_node: [1, 1, 1]}]

  - name: a-policy-for-this-namespace
    why: One team would rather have a Pending replica than a shared node.
    policy: {namespaces: [{names: [other], remedy: soft}, {selector: {matchLabels: {kubernetes.io/metadata.name: scene}}, remedy: anti-affinity}]}
    nodes: *bare-metal
    workloads: [{<<: *highly-available, replicas: 4}]
    steps: [create, expect: {per_node: [1, 1, 1], pending: 1}]

  - name: a-policy-for-another-namespace
    why: Its choice is nobody else's.
    policy: {namespaces: [{names: [other], remedy: anti-affinity}]}
    nodes: *bare-metal
    workloads: [{<<: *highly-available, replicas: 4}]
    steps: [create, expect: {per_node: [2, 1, 1]}]

  - name: a-committed-fix-beside-a-node-that-is-away-and-one-that-is-tainted
    why: Nothing rescues it, so it must not count nodes that it cannot use.
    mode: null
    nodes: [{name: worker, count: 4}]
    workloads: [{<<: *highly-available, replicas: 4}, {<<: *highly-available, name: etcd, kind: StatefulSet, replicas: 4}]
    steps: [fix, lose: [worker-2], taint: {worker-3: example.com/repair}, create, expect: {per_node: [2, 2]}]

  - name: a-committed-hard-rule-beside-a-full-node
    why: This is the price that `fix` warns of. The rule is now the author's, so the webhook leaves the pods Pending.
    nodes: [{name: worker, count: 3, cpu: 8}]
    workloads: [{<<: *highly-available, replicas: 4, cpu: "1"}]
    steps: [fix, fill: {worker-2: 8}, create, expect: {per_node: [1, 1], pending: 2, stays: 6}]

  - name: a-large-workload-fixed-in-git-beside-a-full-node
    why: Its skew is wide, and a preference does the rest.
    mode: null
    nodes: [{name: worker, count: 3, cpu: 8}]
    workloads: [{<<: *highly-available, replicas: 24, labels: {}}]
    steps: [fix, fill: {worker-2: 8}, create, expect: {running: 24, domains: {kubernetes.io/hostname: 2}}]

  - name: a-fixed-manifest-beside-the-webhook
    why: It has nothing left to add.
    nodes: *bare-metal
    workloads: [*highly-available]
    steps: [fix, expect_warnings: {api: []}, create, expect: {per_node: [1, 1, 1], unchanged: true}]

  - name: rescue-for-this-namespace-only
    policy: {rescue: {after: never}, namespaces: [{names: [scene], rescue: {after: 1m}}]}
    nodes: [{name: worker, count: 3, cpu: 8}]
    workloads: [{<<: *highly-available, replicas: 4, cpu: "1"}]
    steps: [fill: {worker-2: 8}, create, expect: {running: 4}]

  - name: no-rescue-in-this-namespace
    policy: {namespaces: [{selector: {matchLabels: {spreadguard.io/mode: enforce}}, rescue: {after: never}}]}
    nodes: [{name: worker, count: 3, cpu: 8}]
    workloads: [{<<: *highly-available, replicas: 4, cpu: "1"}]
    steps: [fill: {worker-2: 8}, create, expect: {per_node: [1, 1], pending: 2, stays: 8}]

  - name: rebalancing-for-this-namespace-only
    policy: {rebalance: {after: never}, namespaces: [{names: [scene], rebalance: {after: 2s}}]}
    nodes: [{name: worker, count: 3}]
    workloads: [*highly-available]
    steps:
      - cordon: worker-2
      - create
      - expect: {per_node: [2, 1]}
      - uncordon: worker-2
      - rebalance: "true"
      - expect: {per_node: [1, 1, 1], removed_at_most: 1}
