# A service of one replica, for the tutorial's drain.
apiVersion: apps/v1
kind: Deployment
metadata: {name: billing, namespace: shop}
spec:
  replicas: 1
  selector:
    matchLabels: {app: billing}
  template:
    metadata:
      labels: {app: billing}
    spec:
      containers: [{name: main, image: registry.example/billing:1}]
      # So that the tutorial knows which node to drain.
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              preference:
                matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [worker-5]}]
