# Twelve pods of one GPU each, for which examples/groups/elastic.yaml grows to six nodes.
#
#   drover sim apply -f examples/workloads/burst.yaml
#   drover sim delete -f examples/workloads/burst.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: burst
spec:
  replicas: 12
  selector:
    matchLabels:
      app: burst
  template:
    metadata:
      labels:
        app: burst
    spec:
      tolerations:
        - key: nvidia.com/gpu
          operator: Exists
          effect: NoSchedule
      containers:
        - name: worker
          image: example.com/worker:1
          resources:
            requests:
              cpu: "16"
              memory: 64Gi
            limits:
              nvidia.com/gpu: 1
