# Both judge whole folders and not the changed files, since a workload is judged with its PodDisruptionBudget and its siblings.
# Name your own folders and nodes in `args`; see docs/git.md.
- id: spreadguard
  name: spreadguard preview
  description: Finds placement rules that cannot work on the cluster's nodes.
  entry: spreadguard preview --allow-empty
  args: [--filename, ., --nodes, nodes.yaml]
  language: script
  files: (?i)\.(ya?ml|json)$
  pass_filenames: false
- id: spreadguard-fix
  name: spreadguard fix
  description: Writes the fixes into the manifests.
  entry: spreadguard fix --allow-empty
  args: [--filename, ., --nodes, nodes.yaml]
  language: script
  files: (?i)\.(ya?ml|json)$
  pass_filenames: false
