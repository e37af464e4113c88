# A pod whose budget allows no disruption, to rehearse a drain that is held.
#
#   drover apply -f examples/groups/minimal.yaml --wait
#   drover sim apply -f examples/workloads/stubborn.yaml
#   drover rollout restart minimal --timeout 30s            # names the pod and the budget
#   drover sim delete -f examples/workloads/stubborn.yaml   # the rollout goes on
apiVersion: apps/v1
kind: Deployment
metadata:
  name: stubborn
spec:
  replicas: 1
  selector:
    matchLabels:
      app: stubborn
  template:
    metadata:
      labels:
        app: stubborn
    spec:
      nodeSelector:
        drover.dev/node-group: minimal
      containers:
        - name: database
          image: example.com/database:1
          resources:
            requests:
              cpu: "1"
              memory: 2Gi
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: stubborn
spec:
  maxUnavailable: 0
  selector:
    matchLabels:
      app: stubborn
