# yaml-language-server: $schema=policy.schema.json
# spreadguard's defaults, written out. Every field is optional.

# How a required rule that cannot work is repaired:
#   auto           a hard spread constraint where rescue can take it back, and a soft one elsewhere
#   anti-affinity  required anti-affinity is copied to the stand-in key as it is, and never rescued
#   soft           no hard rule is ever added
remedy: auto

topology:
  # Node labels for your own failure domains, widest first. They are tried before hostname.
  fallbacks: []

# fix, warn or off. `spreadguard explain RULE` describes each.
rules:
  dead-anti-affinity: fix
  dead-spread: fix
  no-spread: fix
  split-terms: fix
  dead-selector: fix
  unusable-domain: fix
  namespace-selector: warn # the namespace's annotation may not be enforced
  # These have no fix.
  dead-affinity: warn
  too-few-domains: warn
  rollout-deadlock: warn
  stacked-replicas: warn

owners:
  # More owner kinds, as Kind.group, that replace a removed pod. ReplicaSet, StatefulSet, Strimzi's StrimziPodSet
  # and CloudNativePG's Cluster are always known to. Only such owners' pods get a hard remedy.
  recreating: []
  # Operators that compare live pods with their own spec, and would replace a patched pod for ever.
  skip: [KafkaCluster.kafka.banzaicloud.io]

rescue:
  # How long a hard remedy may keep a pod unscheduled before the pod is replaced by one with the soft remedy.
  # `never` switches rescue off.
  after: 5m
