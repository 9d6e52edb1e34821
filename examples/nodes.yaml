# A small bare-metal cluster, as `kubectl get nodes -o yaml` prints it (shortened). No node has a zone.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Node
    metadata:
      name: control-0
      labels:
        kubernetes.io/arch: amd64
        kubernetes.io/hostname: control-0
        kubernetes.io/os: linux
        node-role.kubernetes.io/control-plane: ""
    spec:
      taints:
        - key: node-role.kubernetes.io/control-plane
          effect: NoSchedule
  - apiVersion: v1
    kind: Node
    metadata:
      name: worker-0
      labels:
        kubernetes.io/arch: amd64
        kubernetes.io/hostname: worker-0
        kubernetes.io/os: linux
    spec: {}
  - apiVersion: v1
    kind: Node
    metadata:
      name: worker-1
      labels:
        kubernetes.io/arch: amd64
        kubernetes.io/hostname: worker-1
        kubernetes.io/os: linux
    spec: {}
  - apiVersion: v1
    kind: Node
    metadata:
      name: worker-2
      labels:
        kubernetes.io/arch: arm64
        kubernetes.io/hostname: worker-2
        kubernetes.io/os: linux
    spec: {}
