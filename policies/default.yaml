# yaml-language-server: $schema=policy.schema.json
# spreadguard's defaults, written out. Every field is optional.

# How a required rule that cannot work is fixed:
#   auto           a hard spread constraint where rescue can take it back, and a soft one elsewhere
#   anti-affinity  required anti-affinity is copied to the fallback key as it is, and never rescued.
#                  A required rule that works is made hard on hypervisors and racks too
#   soft           no hard rule is ever added
remedy: auto

topology:
  # Whether to find hypervisors, racks and other failure domains in the nodes' labels.
  discover: true
  # Node labels for more failure domains, widest first. They count even where discovery is off.
  fallbacks: []
  # Node labels that are no failure domains here, whatever their names say.
  ignore: []
  # Whether a Pending pod can bring a node: true, false, or auto to go by Karpenter's and the clouds' node pool labels.
  elastic: auto

# More scheduler names that mean kube-scheduler, such as its profiles. GKE's optimize-utilization one always does.
schedulers: []

# fix, warn or off. `spreadguard explain RULE` describes each.
rules:
  dead-anti-affinity: fix
  dead-spread: fix
  shared-host: fix
  no-spread: fix
  split-terms: fix
  dead-selector: fix
  unusable-domain: fix
  namespace-selector: warn # the namespace's annotation may not be enforced
  rollout-deadlock: fix # only `spreadguard fix` can
  # These have no fix.
  dead-affinity: warn
  too-few-domains: warn
  stacked-replicas: warn # `off` also stops rebalancing

owners:
  # More owner kinds, as Kind.group, that replace a removed pod. ReplicaSet, ReplicationController, StatefulSet,
  # Strimzi's StrimziPodSet and CloudNativePG's Cluster are always known to. Only such owners' pods get a hard remedy.
  recreating: []
  # Operators that compare live pods with their own spec, and would replace a patched pod for ever.
  skip: [KafkaCluster.kafka.banzaicloud.io, NifiCluster.nifi.konpyutaika.com, VitessShard.planetscale.com]

# A pod that a hard fix keeps unscheduled is replaced by one with the soft remedy.
rescue:
  # How long it waits where waiting cannot help. Raise it to have pods wait for an autoscaler's new node.
  whenFull: 3s
  # The longest wait. It applies to one StatefulSet member whose own node is away, and to a pod for which others are
  # being preempted. `never` switches rescue off.
  after: 5m

# Only in namespaces labelled spreadguard.io/rebalance=true.
rebalance:
  # How long a workload must have been fully ready, unchanged and stacked before a pod is moved. With `never`,
  # no pod is moved, and scale-downs still keep the replicas apart.
  after: 10m

# Only in namespaces labelled spreadguard.io/protect-drains=true.
protectDrains:
  # The longest that an eviction is held. `never` sets no limit.
  maxWait: 3m

# Which workloads need a quorum, and which risks are accepted. For example:
#   - {match: shop/cache-*, quorum: false}
#   - {match: data/etcd, accept: {levels: [rack], reason: There are only two racks}}
workloads: []

# Other settings for some namespaces; see teams.yaml.
namespaces: []
