apiVersion: v1
kind: Pod
metadata:
  name: api-abc-1
  uid: "7"
  labels: {app: api}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: api-abc, controller: true}]
spec:
  nodeName: n0
  containers:
    - {name: main, image: none, resources: {requests: {cpu: 1}, limits: {memory: 1Mi}}}
    - {name: proxy, image: none, resources: {requests: {cpu: 500m}}}
  volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
status:
  phase: Running
  conditions: [{type: PodScheduled, status: "True"}, {type: Ready, status: "True"}]
---
apiVersion: v1
kind: Pod
metadata: {name: finished}
spec: {nodeName: n0, containers: [{name: main, image: none}]}
status: {phase: Succeeded}
---
apiVersion: apps/v1
kind: ReplicaSet
metadata:
  name: api-abc
  ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: api, controller: true}]
spec:
  selector: {matchLabels: {app: api}}
  template: {metadata: {labels: {app: api}}, spec: {containers: [{name: main, image: none}]}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: api}
spec:
  minAvailable: 50%
  selector: {matchLabels: {app: api}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: disk}
spec:
  nodeAffinity: {required: {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [n0]}]}]}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {volumeName: disk}
---
apiVersion: v1
kind: Node
metadata: {name: n0, labels: {kubernetes.io/hostname: n0}}
status:
  allocatable: {cpu: 3900m, pods: "110"}
