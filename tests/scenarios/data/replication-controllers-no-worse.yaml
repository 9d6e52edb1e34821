bare_holds_too: true
scenarios:
  - name: one-node-full-one-away-one-tainted
    why: The hard remedy counts the full node, and has to give way.
    nodes:
      - {name: worker, count: 4, cpu: 8}
      - {name: reserved, taints: [{key: example.com/reserved, effect: NoSchedule}]}
    workloads:
      - name: api
        kind: ReplicationController
        replicas: 6
        spec:
          affinity:
            podAntiAffinity:
              requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: topology.kubernetes.io/zone, labelSelector: {matchLabels: {app: api}}}]
    steps:
      - fill: {worker-2: 8}
      - lose: [worker-3]
      - create
      - expect: {running: 6, fillers: 1}
