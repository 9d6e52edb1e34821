# yaml-language-server: $schema=policy.schema.json
# One policy for several teams. The first entry that matches a namespace overrides the fields that it names.
namespaces:
  - names: [payments]
    remedy: anti-affinity
  - selector: {matchLabels: {environment: test}}
    remedy: soft
    rules: {no-spread: "off"}
