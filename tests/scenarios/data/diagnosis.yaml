# What `preview` and `audit` must say. Where steps follow, they show on the real scheduler that it is true.
parts:
  - &own {matchLabels: {app: $name}}
  - &workers [{name: worker, count: 3}]
  - &one-per-node-rule {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, labelSelector: *own}]}}
  - &one-per-node {affinity: *one-per-node-rule}
  - &one-per-zone {affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: topology.kubernetes.io/zone, labelSelector: *own}]}}}
  - &soft-zones {maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: ScheduleAnyway, labelSelector: *own}
  - &no-surge {rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}
  - &zones
    - {name: a, labels: {topology.kubernetes.io/zone: a}}
    - {name: b, labels: {topology.kubernetes.io/zone: b}}
    - {name: c, labels: {topology.kubernetes.io/zone: c}}

scenarios:
  - name: a-term-about-a-sibling-is-no-fault
    why: The witness avoids the data members on purpose, and they are in the same file.
    nodes: *zones
    workloads:
      - {name: data, kind: StatefulSet, replicas: 3, labels: {product: store, role: data}}
      - name: witness
        kind: StatefulSet
        replicas: 1
        labels: {product: store, role: witness}
        spec:
          affinity:
            podAntiAffinity:
              preferredDuringSchedulingIgnoredDuringExecution:
                - {weight: 1, podAffinityTerm: {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {product: store, role: data}}}}
    steps: [expect_preview: {data: [], witness: []}]

  - name: a-dead-rule-that-costs-nothing
    why: Another rule already spreads the replicas, or there is only one.
    nodes: [{name: worker, count: 5}]
    workloads:
      - {name: front, replicas: 3, spec: {affinity: *one-per-node-rule, topologySpreadConstraints: [*soft-zones]}}
      - {name: solo, replicas: 1, spec: {topologySpreadConstraints: [*soft-zones]}}
    steps: [expect_preview: {front: [], solo: []}]

  - name: siblings-need-more-zones-than-exist
    why: Each set keeps out of the others' zones, and there is one zone.
    rivals: true
    nodes: [{name: worker, count: 3, labels: {topology.kubernetes.io/zone: a}}]
    workloads:
      - name: ring
        copies: 3
        kind: StatefulSet
        replicas: 2
        labels: {product: ring, shard: $name}
        spec:
          affinity:
            podAntiAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                - topologyKey: topology.kubernetes.io/zone
                  labelSelector: {matchExpressions: [{key: product, operator: In, values: [ring]}, {key: shard, operator: NotIn, values: [$name]}]}
    steps:
      - expect_preview: {ring2: [too-few-domains]}
      - create: ring0
      - expect: {of: ring0, running: 2}
      - create: ring1
      - expect: {of: ring1, running: 0, pending: 2}
      - expect_audit: {ring1: [unschedulable, ring0]}

  - name: the-autoscaler-sets-the-replicas
    why: The Deployment names no count, and its HorizontalPodAutoscaler starts at five.
    nodes: *workers
    workloads: [{name: wide, strategy: *no-surge, spec: *one-per-node}]
    also:
      - apiVersion: autoscaling/v2
        kind: HorizontalPodAutoscaler
        metadata: {name: wide}
        spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: wide}, minReplicas: 5, maxReplicas: 10}
    steps: [expect_preview: {wide: [too-few-domains]}]

  - name: a-budget-that-allows-no-drain
    why: No node with one of these pods can ever be emptied.
    nodes: *zones
    workloads:
      - {name: strict, replicas: 2, budget: {maxUnavailable: 0}}
      - {name: whole, replicas: 2, budget: {minAvailable: 2}}
      - {name: fine, replicas: 2, budget: {minAvailable: 50%}}
    steps:
      - expect_preview: {strict: [blocked-drain], whole: [blocked-drain], fine: []}
      - create
      - expect: {running: 2, stays: 2}
      - expect_audit: {strict: [blocked-drain], whole: [blocked-drain], fine: []}

  - name: pinned-to-nodes-it-does-not-tolerate
    why: The nodes exist, and the toleration was forgotten.
    nodes: [{name: worker}, {name: infra, count: 2, labels: {pool: infra}, taints: [{key: example.com/infra, effect: NoSchedule}]}]
    workloads: [{name: router, replicas: 2, spec: {nodeSelector: {pool: infra}}}]
    steps:
      - expect_preview: {router: [untolerated-taint, example.com/infra]}
      - expect_warnings: {router: [untolerated-taint]}
      - create
      - expect: {running: 0, pending: 2}
      - expect_audit: {router: [example.com/infra]}

  - name: a-host-port-leaves-no-room-to-surge
    why: A host port is one pod a node, so it needs no spread and can deadlock a rollout.
    nodes: [{name: worker, count: 2}]
    workloads: [{name: router, replicas: 2, spec: {containers: [{name: main, image: none, ports: [{containerPort: 80, hostPort: 80}]}]}}]
    steps:
      - expect_preview: {router: [rollout-deadlock, no no-spread]}
      - create
      - expect: {per_node: [1, 1]}
      - restart
      - expect_audit: {router: [rollout-deadlock, unschedulable, host port 80]}

  - name: one-writer-and-a-surge
    why: The new pod may go to another node, where it cannot attach the old pod's disk.
    nodes: *zones
    workloads:
      - {name: surging, replicas: 1, spec: {volumes: [{name: data, persistentVolumeClaim: {claimName: one-writer}}]}}
      - {name: recreated, replicas: 1, strategy: {type: Recreate}, spec: {volumes: [{name: data, persistentVolumeClaim: {claimName: another}}]}}
      - {name: shared, replicas: 1, spec: {volumes: [{name: data, persistentVolumeClaim: {claimName: many-writers}}]}}
    also:
      - {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: one-writer}, spec: {accessModes: [ReadWriteOnce], resources: &size {requests: {storage: 1Gi}}}}
      - {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: another}, spec: {accessModes: [ReadWriteOnce], resources: *size}}
      - {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: many-writers}, spec: {accessModes: [ReadWriteMany], resources: *size}}
    steps: [expect_preview: {surging: [rollout-deadlock], recreated: [], shared: []}]

  - name: an-exclusion-by-a-retired-label
    why: The control plane has the new label only, so the old exclusion excludes nothing.
    nodes: [{name: control, labels: {node-role.kubernetes.io/control-plane: "true"}}, {name: worker, count: 2}]
    workloads:
      - name: agent
        kind: DaemonSet
        spec:
          affinity:
            nodeAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                nodeSelectorTerms: [{matchExpressions: [{key: node-role.kubernetes.io/master, operator: DoesNotExist}]}]
    steps:
      - expect_preview: {agent: [dead-affinity, node-role.kubernetes.io/control-plane]}
      - create
      - expect: {running: 3, unchanged: true}

  - name: an-operator-s-resource
    why: Operators pass these fields on to their pods, whatever the kind is called.
    nodes: *workers
    workloads: [{name: operator, replicas: 1}]
    also:
      - apiVersion: metrics.example/v1
        kind: Collector
        metadata: {name: main}
        spec:
          replicas: 2
          topologySpreadConstraints: [{maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: collector}}}]
    steps: [expect_preview: {main: [dead-spread], operator: []}]

  - name: a-pasted-placeholder
    why: This was copied from the diff that `preview` prints, and selects no pod.
    nodes: *workers
    workloads:
      - name: api
        replicas: 3
        spec:
          topologySpreadConstraints:
            - {maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: api, pod-template-hash: known-at-admission}}}
    steps: [expect_preview: {api: [dead-selector]}]

  - name: a-cloud-s-name-for-the-default-scheduler
    why: GKE gives this profile of kube-scheduler to pods that name no scheduler.
    nodes: *workers
    workloads: [{name: api, replicas: 3, spec: {<<: *one-per-zone, schedulerName: gke.io/optimize-utilization-scheduler}}]
    steps: [expect_preview: {api: [dead-anti-affinity]}]

  - name: pending-is-always-a-finding
    why: Each of these is down for another reason, and the audit names it.
    nodes: [{name: old, count: 3, cpu: 8}]
    local_volumes: [old-0, old-1, old-2]
    workloads:
      - {name: quorum, kind: StatefulSet, replicas: 3, local_volume: true, spec: *one-per-node}
      - {name: greedy, replicas: 1, cpu: "100"}
    steps:
      - create
      - expect: {of: quorum, per_node: [1, 1, 1]}
      - add_nodes: [{name: new, cpu: 8}]
      - drain: old-0
      - expect: {of: quorum, running: 2, pending: 1, stays: 2}
      - expect_audit: {quorum: [unschedulable, volume, old-0], greedy: [unschedulable, cpu]}

  - name: repelled-by-somebody-else-s-rule
    why: The brokers' selector is too broad, so the exporter fits nowhere, and nothing in its own spec says why.
    rivals: true
    nodes: *workers
    workloads:
      - name: broker
        kind: StatefulSet
        replicas: 3
        labels: {product: queue}
        spec: {affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {product: queue}}}]}}}
      - {name: exporter, replicas: 1, labels: {product: queue}}
    steps:
      - create: broker
      - expect: {of: broker, per_node: [1, 1, 1]}
      - create: exporter
      - expect: {of: exporter, running: 0, pending: 1, stays: 2}
      - expect_audit: {exporter: [unschedulable, broker]}

  - name: a-remedy-that-has-died-too
    why: The stand-in's label has gone from the nodes, so the remedy is no longer in place.
    policy: {topology: {fallbacks: [rack]}}
    nodes: [{name: a, labels: {rack: a}}, {name: b, labels: {rack: b}}, {name: c, labels: {rack: c}}]
    workloads: [{name: api, replicas: 3, spec: *one-per-zone}]
    steps:
      - create
      - expect: {running: 3}
      - expect_audit: {api: []}
      - label_nodes: {a-0: {rack: null}, b-0: {rack: null}, c-0: {rack: null}}
      - expect_audit: {api: [dead-anti-affinity]}

  - name: admission-knows-a-sibling-and-a-budget
    why: It looks both up, so it agrees with `preview`.
    nodes: *zones
    workloads:
      - {name: data, kind: StatefulSet, replicas: 3, labels: {product: store, role: data}}
      - name: witness
        replicas: 2
        labels: {product: store, role: witness}
        spec:
          affinity:
            podAntiAffinity:
              preferredDuringSchedulingIgnoredDuringExecution:
                - {weight: 1, podAffinityTerm: {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {product: store, role: data}}}}
      - {name: strict, replicas: 2, budget: {maxUnavailable: 0}}
      - {name: whole, replicas: 2, budget: {minAvailable: 2}}
      - {name: fine, replicas: 2, budget: {minAvailable: 1}}
    steps:
      - expect_warnings: {witness: [dead-selector]}
      - create: data
      - expect: {of: data, running: 3}
      - create_budgets
      - expect_warnings: {witness: [], strict: [blocked-drain], whole: [blocked-drain], fine: []}

  - name: a-harmless-rule-is-left-as-written
    why: A finding that is only `info` gives no patch and no warning, and the pods run.
    nodes: [{name: worker, count: 5}]
    workloads:
      - {name: front, replicas: 3, spec: {affinity: *one-per-node-rule, topologySpreadConstraints: [*soft-zones]}}
      - {name: solo, replicas: 1, spec: {topologySpreadConstraints: [*soft-zones]}}
    steps:
      - expect_warnings: {front: [], solo: []}
      - create
      - expect: {of: front, per_node: [1, 1, 1], unchanged: true}
      - expect: {of: solo, running: 1, unchanged: true}
      - expect_audit: {front: [], solo: []}

  - name: a-softened-remedy-is-not-in-place
    why: Rescue has stacked two replicas, as one node is full, one away and one tainted. The audit says so, and why.
    nodes: [{name: worker, count: 5, cpu: 4}]
    workloads: [{name: api, replicas: 3, spec: *one-per-zone}]
    steps:
      - fill: {worker-0: 4}
      - cordon: worker-1
      - taint: {worker-2: example.com/reserved}
      - create
      - expect: {per_node: [2, 1]}
      - expect_audit: {api: [only a soft remedy, most of its replicas, no quorum]}

  - name: a-daemon-with-no-room
    why: A DaemonSet is judged by its template, which is fine.
    nodes: [{name: worker, count: 3, cpu: 4}]
    workloads: [{name: agent, kind: DaemonSet, cpu: "1"}]
    steps:
      - fill: {worker-1: 4}
      - create
      - expect_audit: {agent: [unschedulable, cpu, worker-1, no worker-0]}
