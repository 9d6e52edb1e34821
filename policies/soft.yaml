# yaml-language-server: $schema=policy.schema.json
# Never adds a hard rule. No remedy can keep a pod Pending, and none is sure to spread the replicas.
remedy: soft
