# Eight replicas that fill the 32 GPUs of examples/groups/gpu.yaml, and a budget that lets one be down at a time.
#
#   drover sim apply -f examples/workloads/inference.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: inference
spec:
  replicas: 8
  selector:
    matchLabels:
      app: inference
  template:
    metadata:
      labels:
        app: inference
    spec:
      nodeSelector:
        drover.dev/node-group: gpu  # Drover puts this label on each node
      tolerations:
        - key: nvidia.com/gpu
          operator: Exists
          effect: NoSchedule
      containers:
        - name: server
          image: example.com/inference:1
          resources:
            requests:
              cpu: "32"
              memory: 256Gi
              nvidia.com/gpu: 4
            limits:
              nvidia.com/gpu: 4
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: inference
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app: inference
