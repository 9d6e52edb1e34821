# yaml-language-server: $schema=policy.schema.json
# For nodes that have no zones, but a `datacenter` label: rules on zones and regions spread over that first.
topology:
  fallbacks: [datacenter]
