# A service of one replica for examples/groups/web.yaml. A drain starts its successor first, so it stays up.
#
#   drover sim apply -f examples/workloads/checkout.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: checkout
spec:
  replicas: 1
  selector:
    matchLabels:
      app: checkout
  template:
    metadata:
      labels:
        app: checkout
      annotations:
        # In the simulated cluster, it never turns ready on a node with this label.
        sim.drover.dev/fails-on: drover.dev/revision=3
    spec:
      nodeSelector:
        drover.dev/node-group: web
      containers:
        - name: server
          image: example.com/checkout:1
